#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/core/error.h"
#include "trainer/data/dataset.h"

namespace gpurun {

/// A file that declares more is refused before any memory is taken for it.
inline constexpr std::int64_t kMostPixels = std::int64_t{1} << 28;
inline constexpr std::int64_t kLongestImageSide = 1'000'000;

/// The size of an image as a viewer shows it, with 3 channels if it is stored in colour, else 1.
[[nodiscard]] InputShape measure_image(const std::string& path);

/// Turns a PNG, JPEG or BMP file into a record of `Encoding::pixels`: upright, opaque, and
/// stretched to `shape`, which has 1 or 3 channels. Any other file is an error that names it.
void decode_image(const std::string& path, const InputShape& shape, std::span<std::byte> record);
/// The same for a file's content. `name` is for the error.
void decode_image(std::string_view bytes, const std::string& name, const InputShape& shape,
                  std::span<std::byte> record);

/// Decodes each file into its place in `records`, on up to `threads` threads. Returns what is wrong
/// with those that fail, in their order; their records are left undefined. `progressed` gets the
/// number of finished files, on the caller's thread.
[[nodiscard]] std::vector<Diagnosis> decode_images(
    std::span<const std::string> paths, const InputShape& shape, std::span<std::byte> records,
    int threads, const std::function<void(std::int64_t)>& progressed = {});

}  // namespace gpurun
