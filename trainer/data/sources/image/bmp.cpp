// Debian's libraries for BMP either lack run-length encoding or bring a whole toolkit with them.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <vector>

#include "trainer/data/sources/image/decoder.h"
#include "trainer/data/sources/image/resampler.h"

namespace gpurun {
namespace {

enum class Compression : std::uint32_t {
  none = 0,
  runs8 = 1,
  runs4 = 2,
  masks = 3,
  alpha_masks = 6
};

constexpr std::size_t kFileHeader = 14;
constexpr std::size_t kCoreHeader = 12;  ///< OS/2's, with 16-bit sizes and 3-byte colours.
constexpr std::size_t kInfoHeader = 40;

using Pixel = std::array<std::uint8_t, 4>;  ///< RGBA

/// The bits that `mask` selects, scaled to a byte.
std::uint8_t field_of(std::uint32_t value, std::uint32_t mask) {
  if (mask == 0) return 0;
  const int shift = std::countr_zero(mask);
  const std::uint64_t most = mask >> shift;
  const std::uint64_t field = (value & mask) >> shift;
  return static_cast<std::uint8_t>(most == 255 ? field : (field * 255 + most / 2) / most);
}

class BmpDecoder final : public Decoder {
 public:
  explicit BmpDecoder(std::string_view bytes) {
    const std::size_t size = number_at(bytes, kFileHeader, 4);
    if (size < kCoreHeader) throw DamagedImage("its header is too short");
    if (bytes.size() < kFileHeader + size) throw DamagedImage(kEndsEarly);
    const std::string_view info = bytes.substr(kFileHeader, size);
    const bool core = size == kCoreHeader;
    width_ = static_cast<std::int32_t>(number_at(info, 4, core ? 2 : 4));
    height_ = static_cast<std::int32_t>(core ? number_at(info, 6, 2) : number_at(info, 8, 4));
    top_down_ = height_ < 0;
    height_ = std::abs(height_);
    if (width_ <= 0 || height_ == 0) throw DamagedImage("it has no pixels");
    bits_ = number_at(info, core ? 10 : 14, 2);
    compression_ = Compression{number_at(info, 16, 4)};
    if (!is_known_kind()) throw DamagedImage("its depth and compression are of no known kind");

    const std::size_t start = number_at(bytes, 10, 4);
    if (start < kFileHeader + size) throw DamagedImage("its pixels start inside its header");
    if (start >= bytes.size()) throw DamagedImage(kEndsEarly);
    data_ = bytes.substr(start);
    if (bits_ <= 8) {
      read_palette(bytes.substr(kFileHeader + size, start - kFileHeader - size), core ? 3 : 4,
                   number_at(info, 32, 4));
    } else {
      read_masks(bytes.substr(kFileHeader), size);
    }
  }

  [[nodiscard]] ImageHeader header() const override {
    const auto coloured = [](const Pixel& p) { return p[0] != p[1] || p[0] != p[2]; };
    return {.width = width_,
            .height = height_,
            .colour = bits_ > 8 || std::ranges::any_of(palette_, coloured),
            .alpha = masks_[3] != 0};
  }

  void decode(const Shape& shape, const ImageTones& tones, std::span<std::byte> record) override {
    Resampler resampler(shape, tones, static_cast<int>(width_), static_cast<int>(height_), 1);
    row_.assign(width_, palette_[0]);
    if (compression_ == Compression::runs8 || compression_ == Compression::runs4) {
      decode_runs(resampler);
    } else {
      decode_rows(resampler);
    }
    resampler.finish(record);
  }

 private:
  [[nodiscard]] bool is_known_kind() const {
    switch (compression_) {
      case Compression::none:
        return bits_ == 24 || (bits_ <= 32 && std::has_single_bit(bits_));
      case Compression::runs8:
        return bits_ == 8;
      case Compression::runs4:
        return bits_ == 4;
      case Compression::masks:
      case Compression::alpha_masks:
        return bits_ == 16 || bits_ == 32;
    }
    return false;
  }

  void read_palette(std::string_view table, std::size_t entry_bytes, std::size_t listed) {
    std::size_t count = std::min(table.size() / entry_bytes, std::size_t{1} << bits_);
    if (listed > 0) count = std::min(count, listed);
    if (count == 0) throw DamagedImage("it has no palette");
    palette_.fill({0, 0, 0, 255});
    for (std::size_t i = 0; i < count; ++i) {
      for (std::size_t c = 0; c < 3; ++c) palette_[i][c] = table[i * entry_bytes + 2 - c];
    }
  }

  /// They follow the first 40 bytes of the header, as a part of it or not.
  void read_masks(std::string_view info, std::size_t size) {
    if (compression_ == Compression::none) {
      masks_ = bits_ == 16 ? Masks{0x7c00, 0x3e0, 0x1f, 0} : Masks{0xff0000, 0xff00, 0xff, 0};
      return;
    }
    const bool alpha = compression_ == Compression::alpha_masks || size >= kInfoHeader + 16;
    for (std::size_t c = 0; c < (alpha ? 4 : 3); ++c) {
      masks_[c] = number_at(info, kInfoHeader + 4 * c, 4);
    }
  }

  /// Pixel `index` of those that are packed into `bytes`.
  [[nodiscard]] std::uint32_t value_in(std::string_view bytes, std::size_t index) const {
    if (bits_ >= 8) return number_at(bytes, index * bits_ / 8, bits_ / 8);
    const std::size_t bit = index * bits_;
    return number_at(bytes, bit / 8, 1) >> (8 - bits_ - bit % 8) & ((1U << bits_) - 1);
  }

  [[nodiscard]] Pixel pixel_of(std::uint32_t value) const {
    if (bits_ <= 8) return palette_[value];
    return {field_of(value, masks_[0]), field_of(value, masks_[1]), field_of(value, masks_[2]),
            masks_[3] == 0 ? std::uint8_t{255} : field_of(value, masks_[3])};
  }

  void deliver_row(Resampler& resampler) {
    const auto y = static_cast<int>(top_down_ ? delivered_ : height_ - 1 - delivered_);
    resampler.add_row(y, reinterpret_cast<const std::uint8_t*>(row_.data()), 4);
    ++delivered_;
  }

  void decode_rows(Resampler& resampler) {
    const std::int64_t stride = (width_ * bits_ + 31) / 32 * 4;
    if (std::ssize(data_) < stride * (height_ - 1) + (width_ * bits_ + 7) / 8) {
      throw DamagedImage(kEndsEarly);
    }
    // Some programs declare an alpha channel and leave it empty. Viewers show those opaque.
    bool visible = false;
    for (std::int64_t i = 0; masks_[3] != 0 && !visible && i < width_ * height_; ++i) {
      visible = (value_in(data_.substr(i / width_ * stride), i % width_) & masks_[3]) != 0;
    }
    if (!visible) masks_[3] = 0;
    while (delivered_ < height_) {
      const std::string_view packed = data_.substr(delivered_ * stride);
      for (std::int64_t x = 0; x < width_; ++x) row_[x] = pixel_of(value_in(packed, x));
      deliver_row(resampler);
    }
  }

  std::string_view take(std::size_t count) {
    if (count > data_.size()) throw DamagedImage(kEndsEarly);
    const std::string_view taken = data_.substr(0, count);
    data_.remove_prefix(count);
    return taken;
  }

  /// Pixels that no run covers have the first colour.
  void decode_runs(Resampler& resampler) {
    enum Escape : std::uint32_t { end_of_row, end_of_image, jump };
    std::int64_t x = 0;
    const auto put = [&](std::uint32_t value) {
      if (x < width_) row_[x++] = palette_[value];
    };
    const auto advance = [&](std::int64_t rows) {
      for (; rows > 0 && delivered_ < height_; --rows) {
        deliver_row(resampler);
        std::ranges::fill(row_, palette_[0]);
      }
    };
    while (delivered_ < height_) {
      const std::string_view code = take(2);
      const std::uint32_t repeats = number_at(code, 0, 1);
      const std::uint32_t escape = number_at(code, 1, 1);
      if (repeats > 0) {
        for (std::uint32_t i = 0; i < repeats; ++i) put(value_in(code.substr(1), i % (8 / bits_)));
      } else if (escape == end_of_row || escape == end_of_image) {
        advance(escape == end_of_row ? 1 : height_);
        x = 0;
      } else if (escape == jump) {
        const std::string_view by = take(2);
        x += number_at(by, 0, 1);
        advance(number_at(by, 1, 1));
      } else {
        const std::string_view literals = take((escape * bits_ + 15) / 16 * 2);
        for (std::uint32_t i = 0; i < escape; ++i) put(value_in(literals, i));
      }
    }
  }

  using Masks = std::array<std::uint32_t, 4>;

  std::int64_t width_ = 0;
  std::int64_t height_ = 0;
  bool top_down_ = false;
  std::uint32_t bits_ = 0;
  Compression compression_ = Compression::none;
  std::array<Pixel, 256> palette_{};
  Masks masks_{};
  std::string_view data_;
  std::vector<Pixel> row_;
  std::int64_t delivered_ = 0;  ///< Rows, in the file's order.
};

}  // namespace

std::unique_ptr<Decoder> open_bmp(std::string_view bytes) {
  return std::make_unique<BmpDecoder>(bytes);
}

}  // namespace gpurun
