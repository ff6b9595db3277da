#include "trainer/data/sources/image/decoder.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/for_each_file.h"
#include "trainer/data/sources/image/codec_library.h"
#include "trainer/data/sources/image/framing.h"
#include "trainer/data/sources/image/resampler.h"

namespace gpurun {
namespace {

constexpr const char* kReplace = "replace the file with a sound copy, or remove it";

std::unique_ptr<Decoder> open_decoder(std::string_view bytes, const std::string& name) {
  const std::string_view format = image_format(bytes);
  if (format == "PNG") return open_png(bytes);
  if (format == "JPEG") return open_jpeg(bytes);
  if (format == "BMP") return open_bmp(bytes);
  if (format == "WebP") return open_webp(bytes);
  if (format == "TIFF") return open_tiff(bytes);
  if (!format.empty()) {
    refuse_data(name, fmt::format("this image is in {} format, which gpurun does not read", format),
                "convert it to PNG or JPEG, or remove it");
  }
  if (bytes.empty()) refuse_data(name, "the file is empty", kReplace);
  refuse_foreign_format(bytes, name);
  refuse_data(name, "this is not a PNG, JPEG, BMP, WebP or TIFF image",
              "convert it to one, or remove it");
}

/// Calls `use` with the file's decoder, and names the file in whatever goes wrong.
template <typename Use>
void with_decoder(std::string_view bytes, const std::string& name, Use use) {
  try {
    const std::unique_ptr<Decoder> decoder = open_decoder(bytes, name);
    const ImageHeader header = decoder->header();
    if (std::max(header.width, header.height) > kLongestImageSide ||
        header.width * header.height > kMostPixels) {
      refuse_data(name,
                  fmt::format("the image is {} pixels wide and {} high; the limits are {} pixels "
                              "in all and {} along a side",
                              format_count(header.width), format_count(header.height),
                              format_count(kMostPixels), format_count(kLongestImageSide)),
                  "scale it down, or remove it");
    }
    use(*decoder);
  } catch (const DamagedImage& damage) {
    refuse_data(name,
                fmt::format("the {} image is damaged: {}", image_format(bytes), damage.what()),
                kReplace);
  } catch (const UnsupportedImage& unsupported) {
    refuse_data(name, fmt::format("the {} image {}", image_format(bytes), unsupported.what()),
                unsupported.remedy());
  } catch (const std::bad_alloc&) {
    refuse_data(name, "there is not enough memory to decode this image",
                "scale it down, or save it neither interlaced nor progressive");
  }
}

}  // namespace

int exif_orientation(std::string_view exif) {
  constexpr std::string_view kLabel("Exif\0\0", 6);
  constexpr std::uint32_t kOrientationTag = 0x112;
  constexpr std::uint32_t kLongType = 4;
  constexpr std::size_t kEntryBytes = 12;
  if (exif.starts_with(kLabel)) exif.remove_prefix(kLabel.size());
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 1;
  const auto number = [&](std::size_t at, std::size_t size) {
    return number_at(exif, at, size, big_endian);
  };
  // Only the first directory describes the image; the next is its thumbnail's.
  const std::size_t directory = number(4, 4);
  std::size_t at = directory + 2;
  for (std::uint32_t left = number(directory, 2); left > 0 && at + kEntryBytes <= exif.size();
       --left, at += kEntryBytes) {
    if (number(at, 2) != kOrientationTag) continue;
    const std::uint32_t value = number(at + 8, number(at + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

ImageHeader measure_image(const std::string& path) {
  ImageHeader header;
  with_decoder(FileContent(path).bytes(), path,
               [&](const Decoder& decoder) { header = decoder.header(); });
  if (lies_on_its_side(header.orientation)) std::swap(header.height, header.width);
  return header;
}

std::vector<std::uint16_t> levels_in_image(const std::string& path) {
  std::vector<std::uint16_t> levels;
  with_decoder(FileContent(path).bytes(), path,
               [&](Decoder& decoder) { levels = decoder.levels(); });
  return levels;
}

void decode_image(std::string_view bytes, const std::string& name, const Shape& shape,
                  const ImageTones& tones, std::span<std::byte> record) {
  ensure((shape.channels == 1 || shape.channels == 3) &&
             std::ssize(record) == shape.height * shape.width * shape.channels,
         "a record fits its image");
  with_decoder(bytes, name, [&](Decoder& decoder) { decoder.decode(shape, tones, record); });
}

void decode_framed(std::string_view bytes, const std::string& name, const Shape& shape,
                   const ImageFraming& framing, const ImageTones& tones,
                   std::span<std::byte> record) {
  with_decoder(bytes, name, [&](Decoder& decoder) {
    const ImageHeader header = decoder.header();
    Shape upright{ShapeKind::image, header.height, header.width, shape.channels};
    if (lies_on_its_side(header.orientation)) std::swap(upright.height, upright.width);
    std::vector<std::byte> pixels(upright.count());
    decoder.decode(upright, tones, pixels);
    frame_image(pixels, upright, framing, shape, record);
  });
}

void decode_image(const std::string& path, const Shape& shape, const ImageTones& tones,
                  std::span<std::byte> record) {
  decode_image(FileContent(path).bytes(), path, shape, tones, record);
}

}  // namespace gpurun
