#include <algorithm>
#include <array>
#include <cstdio>
#include <new>
#include <vector>

#include "trainer/data/sources/image/decoder.h"
#include "trainer/data/sources/image/resampler.h"

// These need <cstdio> before them, and come in this order.
#include <jpeglib.h>
//
#include <jerror.h>

namespace gpurun {
namespace {

constexpr int kExifMarker = JPEG_APP0 + 1;
/// Encoders write about ten. Each is a pass over the whole image, however few bytes it has.
constexpr int kMostScans = 500;

/// libjpeg's handler must not return. It holds nothing on its stack, so an exception serves.
[[noreturn]] void fail(j_common_ptr state) {
  if (state->err->msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
  std::array<char, JMSG_LENGTH_MAX> message{};
  state->err->format_message(state, message.data());
  throw DamagedImage(message.data());
}

/// Owns libjpeg's state.
struct JpegState : jpeg_decompress_struct {
  JpegState() : jpeg_decompress_struct() {}
  JpegState(const JpegState&) = delete;
  JpegState& operator=(const JpegState&) = delete;
  ~JpegState() { jpeg_destroy_decompress(this); }
};

/// Files hold their inks inverted, as Photoshop does: 255 is none.
void inks_to_rgb(std::span<JSAMPLE> row) {
  for (std::size_t x = 0; x < row.size() / 4; ++x) {
    const unsigned black = row[4 * x + 3];
    for (std::size_t c = 0; c < 3; ++c) {
      row[3 * x + c] = static_cast<JSAMPLE>((row[4 * x + c] * black + 127) / 255);
    }
  }
}

class JpegDecoder final : public Decoder {
 public:
  explicit JpegDecoder(std::string_view bytes) {
    state_.err = jpeg_std_error(&errors_);
    errors_.error_exit = fail;
    errors_.emit_message = warn;
    jpeg_create_decompress(&state_);
    state_.client_data = this;
    state_.progress = &progress_;
    jpeg_mem_src(&state_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_save_markers(&state_, kExifMarker, 0xffff);
    jpeg_read_header(&state_, TRUE);
    one_scan_ = jpeg_has_multiple_scans(&state_) == FALSE && state_.arith_code == FALSE;
  }

  [[nodiscard]] ImageHeader header() const override {
    return {.width = state_.image_width,
            .height = state_.image_height,
            .colour = state_.num_components > 1,
            .orientation = orientation()};
  }

  void decode(const Shape& shape, const ImageTones& tones, std::span<std::byte> record) override {
    const ImageHeader stored = header();
    const int reduction = reduction_for(stored, shape);
    state_.scale_num = 1;
    state_.scale_denom = reduction;
    if (state_.out_color_space == JCS_UNKNOWN)
      throw DamagedImage("its colours are of no known kind");
    jpeg_start_decompress(&state_);
    Resampler resampler(shape, tones, static_cast<int>(stored.width),
                        static_cast<int>(stored.height), stored.orientation, reduction);
    std::vector<JSAMPLE> row(std::size_t{state_.output_width} * state_.output_components);
    while (state_.output_scanline < state_.output_height) {
      const auto y = static_cast<int>(state_.output_scanline);
      JSAMPROW start = row.data();
      jpeg_read_scanlines(&state_, &start, 1);
      if (state_.out_color_space == JCS_CMYK) inks_to_rgb(row);
      resampler.add_row(y, start, std::min(state_.output_components, 3));
    }
    resampler.finish(record);
  }

 private:
  /// libjpeg only warns of lost data, and paints it grey. What cameras get wrong without losing
  /// any, such as padding between segments, is let pass.
  static void warn(j_common_ptr state, int level) {
    if (level >= 0) return;
    auto& self = *static_cast<JpegDecoder*>(state->client_data);
    switch (state->err->msg_code) {
      case JWRN_JPEG_EOF:
        // If more than the end marker is missing from a single scan, another warning follows.
        self.at_end_ = true;
        if (!self.one_scan_) throw DamagedImage(kEndsEarly);
        break;
      case JWRN_EXTRANEOUS_DATA:
      case JWRN_JFIF_MAJOR:
      case JWRN_ADOBE_XFORM:
      case JWRN_NOT_SEQUENTIAL:
        break;
      default:
        if (self.at_end_) throw DamagedImage(kEndsEarly);
        fail(state);
    }
  }

  static void count_scans(j_common_ptr state) {
    if (static_cast<JpegDecoder*>(state->client_data)->state_.input_scan_number > kMostScans) {
      throw DamagedImage("it has hundreds of scans");
    }
  }

  /// libjpeg decodes at a half, a quarter or an eighth of the size for far less work. Twice the
  /// record's size is left for the filter, which hides the difference.
  static int reduction_for(const ImageHeader& stored, const Shape& shape) {
    const bool swapped = lies_on_its_side(stored.orientation);
    const std::int64_t excess = std::min(stored.width / (swapped ? shape.height : shape.width),
                                         stored.height / (swapped ? shape.width : shape.height));
    int reduction = 1;
    while (reduction < 8 && 4 * reduction <= excess) reduction *= 2;
    return reduction;
  }

  [[nodiscard]] int orientation() const {
    for (jpeg_saved_marker_ptr at = state_.marker_list; at != nullptr; at = at->next) {
      const std::string_view data(reinterpret_cast<const char*>(at->data), at->data_length);
      if (data.starts_with("Exif")) return exif_orientation(data);
    }
    return 1;
  }

  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = count_scans};
  JpegState state_;
  bool one_scan_ = false;
  bool at_end_ = false;
};

}  // namespace

std::unique_ptr<Decoder> open_jpeg(std::string_view bytes) {
  return std::make_unique<JpegDecoder>(bytes);
}

}  // namespace gpurun
