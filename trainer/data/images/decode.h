#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/error.h"
#include "trainer/data/images/decoder.h"

namespace gpurun {

/// A file that declares more is refused before any memory is taken for it.
inline constexpr std::int64_t kMostPixels = std::int64_t{1} << 28;
inline constexpr std::int64_t kLongestImageSide = 1'000'000;

/// With the width and height that a viewer shows.
[[nodiscard]] ImageHeader measure_image(const std::string& path);
/// The different samples of a 16-bit image, ascending; none for another.
[[nodiscard]] std::vector<std::uint16_t> levels_in_image(const std::string& path);

/// Turns a PNG, JPEG or BMP file into a record of `Encoding::pixels`: upright, opaque, and
/// stretched to `shape`, which has 1 or 3 channels. Any other file is an error that names it.
void decode_image(const std::string& path, const Shape& shape, const ImageTones& tones,
                  std::span<std::byte> record);
/// The same for a file's content. `name` is for the error.
void decode_image(std::string_view bytes, const std::string& name, const Shape& shape,
                  const ImageTones& tones, std::span<std::byte> record);

/// Decodes each file into its place in `records`, as `for_each_file` does its work. The records of
/// those that fail are left undefined.
[[nodiscard]] std::vector<Diagnosis> decode_images(
    std::span<const std::string> paths, const Shape& shape, const ImageTones& tones,
    std::span<std::byte> records, int threads,
    const std::function<void(std::int64_t)>& progressed = {});

}  // namespace gpurun
