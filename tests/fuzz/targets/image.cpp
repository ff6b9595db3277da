#include <array>

#include "tests/fuzz/target.h"
#include "trainer/data/dataset.h"
#include "trainer/data/sources/image/codec_library.h"
#include "trainer/data/sources/image/decoder.h"

namespace gpurun::fuzz {
namespace {

using namespace std::string_literals;

/// A few bytes may declare an image that is within the limits and rightly takes seconds.
bool is_large(std::string_view bytes) {
  const auto open = bytes.starts_with("BM")                              ? open_bmp
                    : bytes.starts_with("\xFF")                          ? open_jpeg
                    : bytes.starts_with("RIFF")                          ? open_webp
                    : bytes.starts_with("II") || bytes.starts_with("MM") ? open_tiff
                                                                         : open_png;
  try {
    const ImageHeader header = open(bytes)->header();
    const double pixels = static_cast<double>(header.width) * static_cast<double>(header.height);
    return pixels > 1 << 18 && pixels <= kMostPixels;
  } catch (const DamagedImage&) {
    return false;
  } catch (const UnsupportedImage&) {
    return false;
  }
}

void read_image(std::string_view bytes) {
  const unsigned variant = take_variant(bytes);
  if (is_large(bytes)) return;
  const Shape shape{ShapeKind::image, 1 + variant % 16, 1 + variant / 32,
                    (variant & 16U) != 0 ? 3 : 1};
  const ImageTones tones = variant % 2 == 0 ? ImageTones{} : ImageTones{0, {{100, 0}, {900, 255}}};
  // Whatever a record held before, decoding sets all of it.
  std::array<std::vector<std::byte>, 2> records;
  for (std::uint8_t fill = 0; std::vector<std::byte> & record : records) {
    record.assign(shape.height * shape.width * shape.channels, std::byte{fill++});
    if (variant % 3 == 1) {
      const ImageFraming framing{.shorter_side = 1 + variant % 7,
                                 .filter = ImageFraming::Filter::bicubic};
      decode_framed(bytes, "image", shape, framing, tones, record);
    } else {
      decode_image(bytes, "image", shape, tones, record);
    }
  }
  ensure(records[0] == records[1], "an image decodes alike each time");
}

}  // namespace

Target image_target() {
  Target target{"image",
                read_image,
                {},
                {"IHDR",      "PLTE",   "tRNS",        "eXIf",        "IEND",
                 "Exif\0\0"s, "II*\0"s, "MM\0*"s,      "\xFF\xC0",    "\xFF\xDA",
                 "\xFF\xEE",  "Adobe",  "\x28\0\0\0"s, "\x7c\0\0\0"s, "\xFF\xFF\xFF\x7F",
                 "VP8X",      "VP8L",   "ALPH",        "EXIF",        "ANIM"}};
  const auto folder = std::filesystem::path(GPURUN_SOURCE_DIR) / "tests/fixtures/images";
  for (const char* name :
       {"masks.bmp", "runs.bmp", "progressive.jpg", "turned.jpg", "turned.png", "turned.webp",
        "lossless.webp", "tiles.tif", "palette.tif", "fax.tif", "jpeg.tif", "ycbcr.tif"}) {
    const MappedFile file(folder / name, Fault::system);
    for (const char variant : {'\x42', '\x7f'})
      target.seeds.push_back(variant + std::string(file.text()));
  }
  return target;
}

}  // namespace gpurun::fuzz
