#include <png.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <new>

#include "trainer/data/sources/image/decoder.h"
#include "trainer/data/sources/image/resampler.h"

namespace gpurun {
namespace {

/// libpng would find an eXIf chunk behind the pixels only after them, which is too late.
int orientation_in(std::string_view bytes) {
  constexpr std::size_t kSignature = 8;
  constexpr std::size_t kFrame = 12;  // A chunk's length, type and checksum.
  for (std::size_t at = kSignature; at + kFrame <= bytes.size();) {
    const std::size_t length = number_at(bytes, at, 4, true);
    const std::string_view type = bytes.substr(at + 4, 4);
    if (type == "eXIf") return exif_orientation(bytes.substr(at + 8, length));
    if (type == "IEND") break;
    at += length + kFrame;
  }
  return 1;
}

/// Owns libpng's state, which one call releases.
struct PngState {
  PngState() = default;
  PngState(const PngState&) = delete;
  PngState& operator=(const PngState&) = delete;
  ~PngState() { png_destroy_read_struct(&png, &info, nullptr); }

  png_structp png = nullptr;
  png_infop info = nullptr;
};

class PngDecoder final : public Decoder {
 public:
  explicit PngDecoder(std::string_view bytes) : rest_(bytes), orientation_(orientation_in(bytes)) {
    // The handler must not return. libpng holds nothing on its stack, so an exception serves.
    const auto fail = [](png_structp, png_const_charp message) { throw DamagedImage(message); };
    const auto ignore = [](png_structp, png_const_charp) {};
    state_.png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, ignore);
    state_.info = png_create_info_struct(state_.png);
    if (state_.info == nullptr) throw std::bad_alloc();
    png_set_read_fn(state_.png, this, read);
    png_set_user_limits(state_.png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);  // The caller has its own.
    // Texts and colour profiles are not used, so they are not unpacked.
    png_set_keep_unknown_chunks(state_.png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(state_.png, state_.info);
  }

  [[nodiscard]] ImageHeader header() const override {
    return {.width = png_get_image_width(state_.png, state_.info),
            .height = png_get_image_height(state_.png, state_.info),
            .colour = has_colour(),
            .orientation = orientation_,
            .alpha = (png_get_color_type(state_.png, state_.info) & PNG_COLOR_MASK_ALPHA) != 0 ||
                     png_get_valid(state_.png, state_.info, PNG_INFO_tRNS) != 0,
            .deep = png_get_bit_depth(state_.png, state_.info) == 16};
  }

  void decode(const Shape& shape, const ImageTones& tones, std::span<std::byte> record) override {
    const ImageHeader stored = header();
    const bool curved = stored.deep && stretches_16_bits(tones);
    if (!curved) png_set_scale_16(state_.png);
    Resampler resampler(shape, tones, static_cast<int>(stored.width),
                        static_cast<int>(stored.height), orientation_);
    read_rows([&](int y, png_byte* row, int channels) {
      // In place: each byte is written behind the sample that is read.
      for (std::int64_t i = 0; curved && i < stored.width * channels; ++i) {
        const bool is_alpha = channels % 2 == 0 && i % channels == channels - 1;
        row[i] = is_alpha ? row[2 * i] : byte_of(sample_at(row, i), tones);
      }
      resampler.add_row(y, row, channels);
    });
    resampler.finish(record);
  }

  [[nodiscard]] std::vector<std::uint16_t> levels() override {
    const ImageHeader stored = header();
    if (!stored.deep) return {};
    std::array<std::uint64_t, 1024> seen{};
    read_rows([&](int /*y*/, const png_byte* row, int channels) {
      const int colours = channels >= 3 ? 3 : 1;
      for (std::int64_t at = 0; at < stored.width * channels; at += channels) {
        if (colours < channels && sample_at(row, at + colours) == 0) continue;
        for (int c = 0; c < colours; ++c) {
          const unsigned sample = sample_at(row, at + c);
          seen[sample / 64] |= std::uint64_t{1} << sample % 64;
        }
      }
    });
    std::vector<std::uint16_t> levels;
    for (std::size_t i = 0; i < seen.size(); ++i) {
      for (std::uint64_t bits = seen[i]; bits != 0; bits &= bits - 1) {
        levels.push_back(static_cast<std::uint16_t>(i * 64 + std::countr_zero(bits)));
      }
    }
    return levels;
  }

 private:
  static std::uint16_t sample_at(const png_byte* row, std::int64_t index) {
    return static_cast<std::uint16_t>(row[2 * index] * 256 + row[2 * index + 1]);
  }

  /// Calls `visit(y, row, channels)` for each row, without a palette and with any alpha.
  template <typename Visit>
  void read_rows(Visit visit) const {
    png_structp png = state_.png;
    png_set_expand(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, state_.info);
    const auto height = static_cast<int>(png_get_image_height(png, state_.info));
    const std::size_t row_bytes = png_get_rowbytes(png, state_.info);
    // Interlaced rows are complete only in the last pass, so all of them are held.
    const std::size_t stride = passes > 1 ? row_bytes : 0;
    const auto rows = std::make_unique_for_overwrite<png_byte[]>(row_bytes + stride * (height - 1));
    for (int pass = 1; pass <= passes; ++pass) {
      for (int y = 0; y < height; ++y) {
        png_byte* row = rows.get() + y * stride;
        png_read_row(png, row, nullptr);
        if (pass == passes) visit(y, row, png_get_channels(png, state_.info));
      }
    }
  }

  static void read(png_structp png, png_bytep to, std::size_t count) {
    std::string_view& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) throw DamagedImage(kEndsEarly);
    std::ranges::copy(rest.substr(0, count), to);
    rest.remove_prefix(count);
  }

  [[nodiscard]] bool has_colour() const {
    const int type = png_get_color_type(state_.png, state_.info);
    if (type != PNG_COLOR_TYPE_PALETTE) return (type & PNG_COLOR_MASK_COLOR) != 0;
    png_colorp palette = nullptr;
    int count = 0;
    png_get_PLTE(state_.png, state_.info, &palette, &count);
    return std::any_of(palette, palette + count,
                       [](png_color c) { return c.red != c.green || c.red != c.blue; });
  }

  std::string_view rest_;
  int orientation_;
  PngState state_;
};

}  // namespace

std::unique_ptr<Decoder> open_png(std::string_view bytes) {
  return std::make_unique<PngDecoder>(bytes);
}

}  // namespace gpurun
