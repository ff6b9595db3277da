#include <webp/decode.h>

#include <new>

#include "trainer/data/sources/image/codec_library.h"
#include "trainer/data/sources/image/resampler.h"

namespace gpurun {
namespace {

struct Libwebp {
  SharedLibrary library = open_codec_library("libwebp.so.7", "libwebp7 (with conda, libwebp-base)");
  GPURUN_LIBRARY_FUNCTION(WebPInitDecoderConfigInternal);
  GPURUN_LIBRARY_FUNCTION(WebPGetFeaturesInternal);
  GPURUN_LIBRARY_FUNCTION(WebPDecode);
};

const Libwebp& libwebp() {
  static const Libwebp functions;
  return functions;
}

void check_webp(VP8StatusCode status) {
  if (status == VP8_STATUS_OK) return;
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  throw DamagedImage(status == VP8_STATUS_NOT_ENOUGH_DATA ? kEndsEarly : "its data is not valid");
}

class WebpDecoder final : public Decoder {
 public:
  explicit WebpDecoder(std::string_view bytes) : bytes_(bytes) {
    ensure(libwebp().WebPInitDecoderConfigInternal(&config_, WEBP_DECODER_ABI_VERSION) != 0,
           "libwebp.so.7 has the interface of its header");
    check_webp(libwebp().WebPGetFeaturesInternal(data(), bytes.size(), &config_.input,
                                                 WEBP_DECODER_ABI_VERSION));
    if (config_.input.has_animation != 0) {
      throw UnsupportedImage("is an animation",
                             "save the frame that you mean as an image of its own, or remove it");
    }
  }

  [[nodiscard]] ImageHeader header() const override {
    return {.width = config_.input.width,
            .height = config_.input.height,
            .colour = true,  // The format has no greys.
            .orientation = orientation(),
            .alpha = config_.input.has_alpha != 0};
  }

  void decode(const Shape& shape, const ImageTones& tones, std::span<std::byte> record) override {
    const ImageHeader stored = header();
    const int channels = stored.alpha ? 4 : 3;
    const int stride = config_.input.width * channels;
    const std::size_t size = stride * stored.height;
    const auto pixels = std::make_unique_for_overwrite<std::uint8_t[]>(size);
    config_.output.colorspace = stored.alpha ? MODE_RGBA : MODE_RGB;
    config_.output.is_external_memory = 1;
    config_.output.u.RGBA = {.rgba = pixels.get(), .stride = stride, .size = size};
    check_webp(libwebp().WebPDecode(data(), bytes_.size(), &config_));
    Resampler resampler(shape, tones, config_.input.width, config_.input.height,
                        stored.orientation);
    for (int y = 0; y < stored.height; ++y) {
      resampler.add_row(y, pixels.get() + std::ptrdiff_t{y} * stride, channels);
    }
    resampler.finish(record);
  }

 private:
  [[nodiscard]] const std::uint8_t* data() const {
    return reinterpret_cast<const std::uint8_t*>(bytes_.data());
  }

  [[nodiscard]] int orientation() const {
    constexpr std::size_t kFirstChunk = 12;
    constexpr std::size_t kFrame = 8;  // A chunk's type and length.
    for (std::size_t at = kFirstChunk; at + kFrame <= bytes_.size();) {
      const std::size_t length = number_at(bytes_, at + 4, 4);
      if (bytes_.substr(at, 4) == "EXIF") {
        return exif_orientation(bytes_.substr(at + kFrame, length));
      }
      at += kFrame + length + length % 2;
    }
    return 1;
  }

  std::string_view bytes_;
  WebPDecoderConfig config_{};
};

}  // namespace

std::unique_ptr<Decoder> open_webp(std::string_view bytes) {
  return std::make_unique<WebpDecoder>(bytes);
}

}  // namespace gpurun
