#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/shape.h"

namespace gpurun {

struct ImageFraming;

/// How an image's samples become bytes.
struct ImageTones {
  std::uint8_t background = 255;  ///< The grey that shows through transparency.
  /// The bytes that some samples become, with straight lines between them. It is for 16-bit samples
  /// if it goes beyond 255, and else for 8-bit ones. By default, 16 bits are divided by 257.
  std::map<std::uint16_t, std::uint8_t> curve;

  bool operator==(const ImageTones&) const = default;
};

/// Whether the curve is for images of 8 bits, and for what those of 16 become by default.
[[nodiscard]] inline bool stretches_bytes(const ImageTones& tones) {
  return !tones.curve.empty() && tones.curve.rbegin()->first <= UINT8_MAX;
}
[[nodiscard]] inline bool stretches_16_bits(const ImageTones& tones) {
  return !tones.curve.empty() && !stretches_bytes(tones);
}

/// The byte that a sample becomes, if it is of the depth that the curve is for.
[[nodiscard]] inline std::uint8_t byte_of(std::uint16_t sample, const ImageTones& tones) {
  const auto& curve = tones.curve;
  if (curve.empty()) return static_cast<std::uint8_t>((sample + 128) / 257);
  const auto above = curve.upper_bound(sample);
  if (above == curve.begin()) return above->second;
  const auto below = std::prev(above);
  if (above == curve.end()) return below->second;
  const int run = above->first - below->first;
  const int rise = above->second - below->second;
  return static_cast<std::uint8_t>(below->second +
                                   ((sample - below->first) * rise + run / 2) / run);
}

/// What is wrong with a file's bytes. The caller of a decoder adds the file's name.
class DamagedImage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline constexpr const char* kEndsEarly = "it ends before its last pixel";

/// What a file says about its image.
struct ImageHeader {
  std::int64_t width = 0;  ///< As stored.
  std::int64_t height = 0;
  bool colour = false;  ///< A palette of greys is none.
  int orientation = 1;  ///< EXIF's, from 1 to 8.
  bool alpha = false;   ///< Pixels may be transparent.
  bool deep = false;    ///< Samples have 16 bits.
};

/// One file of one format. Opening it reads the header, and allocates nothing by the image's size.
/// The bytes must outlive it.
class Decoder {
 public:
  Decoder() = default;
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  virtual ~Decoder() = default;

  [[nodiscard]] virtual ImageHeader header() const = 0;
  /// Call it once, and only for a header within the limits.
  virtual void decode(const Shape& shape, const ImageTones& tones, std::span<std::byte> record) = 0;
  /// In place of that, for a `deep` image: the different samples of its visible pixels, ascending.
  [[nodiscard]] virtual std::vector<std::uint16_t> levels() { return {}; }
};

[[nodiscard]] std::unique_ptr<Decoder> open_png(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_jpeg(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_bmp(std::string_view bytes);

/// The orientation in EXIF data; 1 if there is none, or none that makes sense.
[[nodiscard]] int exif_orientation(std::string_view exif);

/// The unsigned number in up to four bytes. What lies beyond the end of `bytes` is left out.
[[nodiscard]] inline std::uint32_t number_at(std::string_view bytes, std::size_t at,
                                             std::size_t size, bool big_endian = false) {
  const std::string_view digits = at < bytes.size() ? bytes.substr(at, size) : "";
  std::uint32_t number = 0;
  for (std::size_t i = 0; i < digits.size(); ++i) {
    const char digit = digits[big_endian ? i : digits.size() - 1 - i];
    number = number << 8U | static_cast<unsigned char>(digit);
  }
  return number;
}

/// A file that declares more is refused before any memory is taken for it.
inline constexpr std::int64_t kMostPixels = std::int64_t{1} << 28;
inline constexpr std::int64_t kLongestImageSide = 1'000'000;

/// With the width and height that a viewer shows.
[[nodiscard]] ImageHeader measure_image(const std::string& path);
/// The different samples of a 16-bit image, ascending; none for another.
[[nodiscard]] std::vector<std::uint16_t> levels_in_image(const std::string& path);

/// Turns an image file into a record of `Encoding::pixels`: upright, opaque, and stretched to
/// `shape`, which has 1 or 3 channels. A file that cannot be read is an error that names it.
void decode_image(const std::string& path, const Shape& shape, const ImageTones& tones,
                  std::span<std::byte> record);
/// The same for a file's content. `name` is for the error.
void decode_image(std::string_view bytes, const std::string& name, const Shape& shape,
                  const ImageTones& tones, std::span<std::byte> record);
/// Likewise, but the image is decoded at its full size, and then resized and cropped by `framing`.
void decode_framed(std::string_view bytes, const std::string& name, const Shape& shape,
                   const ImageFraming& framing, const ImageTones& tones,
                   std::span<std::byte> record);

}  // namespace gpurun
