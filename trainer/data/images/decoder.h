#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "trainer/data/preprocessing.h"

namespace gpurun {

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

}  // namespace gpurun
