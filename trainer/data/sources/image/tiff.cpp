#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <new>
#include <vector>

#include "trainer/data/sources/image/resampler.h"
#include "trainer/data/sources/image/tiff_file.h"

namespace gpurun {
namespace {

constexpr const char* kSaveAsPlainTiff = "save it as grey or RGB, with 8 or 16 unsigned bits";

/// Pages are touched only as data arrives, so a damaged file costs little whatever it declares.
auto untouched_zeros(std::size_t size) {
  // NOLINTNEXTLINE(*-no-malloc)
  auto* bytes = static_cast<std::uint8_t*>(std::calloc(size, 1));
  if (bytes == nullptr) throw std::bad_alloc();
  return std::unique_ptr<std::uint8_t, void (*)(void*)>(bytes, std::free);
}

/// Writes `count` samples of `bits` each to every `step`th place.
void unpack_samples(const std::uint8_t* from, int bits, std::int64_t count, std::uint16_t* to,
                    int step) {
  if (bits == 8) {
    for (std::int64_t i = 0; i < count; ++i) to[i * step] = from[i];
  } else if (bits == 16) {  // libtiff has put them in this machine's order.
    for (std::int64_t i = 0; i < count; ++i) std::memcpy(to + i * step, from + 2 * i, 2);
  } else {
    unsigned pending = 0;
    int held = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      for (; held < bits; held += 8) pending = pending << 8U | *from++;
      held -= bits;
      to[i * step] = static_cast<std::uint16_t>(pending >> held & ((1U << bits) - 1));
    }
  }
}

class TiffDecoder final : public Decoder {
 public:
  explicit TiffDecoder(std::string_view bytes) : file_(bytes) {
    file_.check(width_ > 0 && height_ > 0 && bands_ > 0 && bits_ > 0);
    require_plain_samples();
    read_colour_model();
    read_alpha();
    if (photometric_ == PHOTOMETRIC_PALETTE) read_palette();
  }

  [[nodiscard]] ImageHeader header() const override {
    const auto is_colour = [](const Rgb& c) { return c[0] != c[1] || c[0] != c[2]; };
    return {.width = width_,
            .height = height_,
            .colour = colour_bands_ > 1 || std::ranges::any_of(palette_, is_colour),
            .orientation = orientation_,
            .alpha = alpha_,
            .deep = is_deep()};
  }

  void decode(const Shape& shape, const ImageTones& tones, std::span<std::byte> record) override {
    Resampler resampler(shape, tones, static_cast<int>(width_), static_cast<int>(height_),
                        orientation_);
    const ImageTones plain;
    const ImageTones& deep_tones = stretches_16_bits(tones) ? tones : plain;
    const int step = channels();
    std::vector<std::uint8_t> bytes(width_ * step);
    read_pixels([&](int y, Row row) {
      if (is_deep()) {
        for (std::size_t i = 0; i < row.size(); ++i) bytes[i] = byte_of(row[i], deep_tones);
        for (std::size_t i = step - 1; alpha_ && i < row.size(); i += step) {
          bytes[i] = byte_of(row[i], plain);
        }
      } else {
        std::ranges::copy(row, bytes.begin());
      }
      resampler.add_row(y, bytes.data(), step);
    });
    resampler.finish(record);
  }

  [[nodiscard]] std::vector<std::uint16_t> levels() override {
    if (!is_deep()) return {};
    std::vector<bool> seen(UINT16_MAX + 1);
    const int step = channels();
    read_pixels([&](int /*y*/, Row row) {
      for (std::size_t at = 0; at < row.size(); at += step) {
        if (alpha_ && row[at + step - 1] == 0) continue;
        for (int c = 0; c < colours(); ++c) seen[row[at + c]] = true;
      }
    });
    std::vector<std::uint16_t> levels;
    for (std::size_t level = 0; level < seen.size(); ++level) {
      if (seen[level]) levels.push_back(static_cast<std::uint16_t>(level));
    }
    return levels;
  }

 private:
  using Rgb = std::array<std::uint16_t, 3>;
  using Row = std::span<const std::uint16_t>;
  using Visit = std::function<void(int y, Row row)>;

  [[nodiscard]] bool is_deep() const { return bits_ > 8 && palette_.empty(); }
  [[nodiscard]] int colours() const { return colour_bands_ > 1 || !palette_.empty() ? 3 : 1; }
  [[nodiscard]] int channels() const { return colours() + (alpha_ ? 1 : 0); }

  void require_plain_samples() const {
    const int format = file_.field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
    if (format != SAMPLEFORMAT_UINT || bits_ > 16) {
      const char* kind = format == SAMPLEFORMAT_UINT     ? "unsigned"
                         : format == SAMPLEFORMAT_INT    ? "signed"
                         : format == SAMPLEFORMAT_IEEEFP ? "floating-point"
                                                         : "complex or untyped";
      throw UnsupportedImage(
          fmt::format("has {} samples of {} bits, which do not say what is black and what is white",
                      kind, bits_),
          "scale the whole set to 8 or 16 unsigned bits, or save it as one array with numpy.save");
    }
    if (libtiff().TIFFIsCODECConfigured(compression_) == 0) {
      throw UnsupportedImage(
          fmt::format("has compression {}, which this libtiff cannot unpack", compression_),
          "save it with LZW or Deflate");
    }
  }

  void read_colour_model() {
    if (photometric_ == PHOTOMETRIC_YCBCR && compression_ == COMPRESSION_JPEG && !planar_) {
      file_.check(libtiff().TIFFSetField(file_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB) !=
                  0);
      photometric_ = PHOTOMETRIC_RGB;
    }
    if (photometric_ == PHOTOMETRIC_MINISWHITE || photometric_ == PHOTOMETRIC_MINISBLACK ||
        photometric_ == PHOTOMETRIC_PALETTE) {
      colour_bands_ = 1;
    } else if (photometric_ == PHOTOMETRIC_RGB ||
               (photometric_ == PHOTOMETRIC_YCBCR && bits_ == 8 && bands_ == 3)) {
      colour_bands_ = 3;
    } else if (photometric_ == PHOTOMETRIC_SEPARATED &&
               file_.field<std::uint16_t>(TIFFTAG_INKSET, INKSET_CMYK) == INKSET_CMYK) {
      colour_bands_ = 4;
    } else {
      throw UnsupportedImage(
          "does not declare its colours as grey, a palette, RGB, CMYK or 8-bit YCbCr",
          kSaveAsPlainTiff);
    }
    if (bands_ < colour_bands_) throw DamagedImage("it has too few bands for its colours");
  }

  void read_alpha() {
    if (bands_ == colour_bands_) return;
    std::uint16_t count = 0;
    const std::uint16_t* kinds = nullptr;
    libtiff().TIFFGetField(file_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    if (bands_ > 4 || bands_ > colour_bands_ + 1 || count != 1 ||
        kinds[0] == EXTRASAMPLE_UNSPECIFIED) {
      throw UnsupportedImage(
          fmt::format("has {} bands, which it does not declare as grey or RGB with alpha", bands_),
          "save the bands that you mean as grey or RGB, or the set as one array with numpy.save");
    }
    alpha_ = true;
    premultiplied_ = kinds[0] == EXTRASAMPLE_ASSOCALPHA;
  }

  void read_palette() {
    const std::uint16_t* red = nullptr;
    const std::uint16_t* green = nullptr;
    const std::uint16_t* blue = nullptr;
    file_.check(libtiff().TIFFGetField(file_.get(), TIFFTAG_COLORMAP, &red, &green, &blue) != 0);
    for (int i = 0; i < 1 << bits_; ++i) palette_.push_back({red[i], green[i], blue[i]});
    // Entries have 16 bits, but some writers store bytes in them.
    const auto fits_bytes = [](const Rgb& c) { return std::ranges::max(c) <= UINT8_MAX; };
    if (std::ranges::all_of(palette_, fits_bytes)) return;
    for (Rgb& colour : palette_) {
      for (std::uint16_t& value : colour) value >>= 8U;
    }
  }

  /// Rows of grey or RGB with any alpha: in 16 bits if the image is deep, and else in 8.
  void read_pixels(const Visit& visit) const {
    const bool as_stored = (bits_ == 8 || bits_ == 16) && !premultiplied_ &&
                           (photometric_ == PHOTOMETRIC_MINISBLACK || colour_bands_ == 3);
    if (as_stored) {
      read_samples(visit);
      return;
    }
    const int step = channels();
    std::vector<std::uint16_t> pixels(width_ * step);
    read_samples([&](int y, Row row) {
      for (std::int64_t x = 0; x < width_; ++x) to_pixel(&row[x * bands_], &pixels[x * step]);
      visit(y, pixels);
    });
  }

  void to_pixel(const std::uint16_t* samples, std::uint16_t* pixel) const {
    const unsigned full = (1U << bits_) - 1;
    const unsigned white = is_deep() ? UINT16_MAX : UINT8_MAX;
    const auto widened = [&](unsigned value) {
      return static_cast<std::uint16_t>((value * white + full / 2) / full);
    };
    const unsigned alpha = alpha_ ? samples[colour_bands_] : full;
    if (alpha_) pixel[colours()] = widened(alpha);
    if (!palette_.empty()) {
      std::ranges::copy(palette_[samples[0]], pixel);
      return;
    }
    for (int c = 0; c < colours(); ++c) {
      unsigned value = samples[c];
      if (premultiplied_ && alpha > 0) value = std::min((value * full + alpha / 2) / alpha, full);
      if (photometric_ == PHOTOMETRIC_MINISWHITE) value = full - value;
      if (colour_bands_ == 4) value = ((full - value) * (full - samples[3]) + full / 2) / full;
      pixel[c] = widened(value);
    }
  }

  /// Rows with the bands of each pixel side by side. A strip counts as a tile of the image's width.
  void read_samples(const Visit& visit) const {
    const bool tiled = libtiff().TIFFIsTiled(file_.get()) != 0;
    const std::int64_t tile_width = tiled ? file_.field<std::uint32_t>(TIFFTAG_TILEWIDTH) : width_;
    const std::int64_t tile_height =
        tiled ? file_.field<std::uint32_t>(TIFFTAG_TILELENGTH)
              : std::min<std::int64_t>(file_.field(TIFFTAG_ROWSPERSTRIP, UINT32_MAX), height_);
    file_.check(tile_width > 0 && tile_height > 0);
    const std::int64_t across = (width_ + tile_width - 1) / tile_width;
    // One row of tiles is held. Tiles may jut out of the image, by much only if it is small.
    constexpr std::int64_t kSmall = std::int64_t{2048} * 2048;
    if (across * tile_width > (4 * width_ * height_ + kSmall) / tile_height) {
      throw DamagedImage("its tiles are far larger than the image");
    }
    if (photometric_ == PHOTOMETRIC_YCBCR) {
      read_ycbcr(visit);
      return;
    }
    const int planes = planar_ ? bands_ : 1;
    const int interleaved = bands_ / planes;
    const std::int64_t row_bytes = (tile_width * interleaved * bits_ + 7) / 8;
    const std::int64_t tile_bytes = row_bytes * tile_height;
    const auto tiles = untouched_zeros(across * planes * tile_bytes);
    std::vector<std::uint16_t> row(width_ * bands_);
    for (std::int64_t y = 0; y < height_; ++y) {
      for (std::int64_t i = 0; i < across * planes; ++i) {
        const std::int64_t x = i / planes * tile_width;
        const auto plane = static_cast<std::uint16_t>(i % planes);
        std::uint8_t* tile = tiles.get() + i * tile_bytes;
        if (y % tile_height == 0) {
          file_.read_tile(x, y, plane, std::span(tile, tile_bytes),
                          tiled ? tile_bytes : std::min(tile_height, height_ - y) * row_bytes);
        }
        unpack_samples(tile + y % tile_height * row_bytes, bits_,
                       std::min(tile_width, width_ - x) * interleaved, &row[x * bands_ + plane],
                       planes);
      }
      visit(static_cast<int>(y), row);
    }
  }

  /// libtiff knows the kinds of subsampling and the coefficients. Its words hold red lowest.
  void read_ycbcr(const Visit& visit) const {
    static_assert(std::endian::native == std::endian::little);
    const auto words = untouched_zeros(width_ * height_ * 4);
    // Asked for the file's own orientation, it leaves the rows as they are stored.
    file_.check(libtiff().TIFFReadRGBAImageOriented(file_.get(), width_, height_,
                                                    reinterpret_cast<std::uint32_t*>(words.get()),
                                                    orientation_, /*stop_on_error=*/1) != 0);
    std::vector<std::uint16_t> row(width_ * 3);
    const std::uint8_t* from = words.get();
    for (int y = 0; y < height_; ++y) {
      for (std::int64_t x = 0; x < width_; ++x, from += 4) std::copy_n(from, 3, &row[x * 3]);
      visit(y, row);
    }
  }

  TiffFile file_;
  std::int64_t width_ = file_.field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
  std::int64_t height_ = file_.field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
  int bits_ = file_.field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  int bands_ = file_.field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  int orientation_ = file_.field<std::uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
  int photometric_ = file_.field<std::uint16_t>(TIFFTAG_PHOTOMETRIC, UINT16_MAX);
  std::uint16_t compression_ = file_.field<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  bool planar_ = file_.field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  int colour_bands_ = 0;
  bool alpha_ = false;
  bool premultiplied_ = false;
  std::vector<Rgb> palette_;
};

}  // namespace

std::unique_ptr<Decoder> open_tiff(std::string_view bytes) {
  return std::make_unique<TiffDecoder>(bytes);
}

}  // namespace gpurun
