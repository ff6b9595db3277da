#include "trainer/data/images/image_files.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "common/core/descriptor.h"
#include "common/text/utf8.h"

namespace gpurun {

using namespace std::string_view_literals;

std::string_view image_format(std::string_view start) {
  struct Signature {
    std::string_view format;
    std::string_view first;
    std::size_t offset = 0;
    std::string_view second = {};  ///< At `offset`.
  };
  static constexpr auto kSignatures = std::to_array<Signature>({
      {"PNG", "\x89PNG"},
      {"JPEG", "\xff\xd8\xff"},
      {"BMP", "BM", 15, "\0\0\0"sv},  // The upper bytes of its header's size, which no text has.
      {"GIF", "GIF87a"},
      {"GIF", "GIF89a"},
      {"WebP", "RIFF", 8, "WEBP"},
      {"TIFF", "II*\0"sv},
      {"TIFF", "MM\0*"sv},
      {"TIFF", "II+\0"sv},
      {"HEIC", "\0"sv, 4, "ftyphe"},
      {"HEIC", "\0"sv, 4, "ftypmif1"},
      {"AVIF", "\0"sv, 4, "ftypavi"},
      {"JPEG 2000", "\0\0\0\x0cjP  "sv},
      {"JPEG XL", "\0\0\0\x0cJXL "sv},
      {"JPEG XL", "\xff\x0a"},
      {"Photoshop", "8BPS\0"sv},
      {"Netpbm", "P5\n"},
      {"Netpbm", "P6\n"},
      {"DICOM", "\0"sv, 128, "DICM"},
  });
  for (const Signature& signature : kSignatures) {
    if (start.starts_with(signature.first) && start.size() >= signature.offset &&
        start.substr(signature.offset).starts_with(signature.second)) {
      return signature.format;
    }
  }
  return {};
}

bool named_as_image(std::string_view name) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {"png",  "jpg",  "jpeg", "jpe", "jfif", "bmp", "dib", "gif", "webp", "tif", "tiff",
       "heic", "heif", "avif", "jp2", "jxl",  "pbm", "pgm", "ppm", "tga",  "dcm"});
  const std::size_t dot = name.rfind('.');
  if (dot == std::string_view::npos || name.size() - dot > 5) return false;
  return std::ranges::find(kEndings, folded(name.substr(dot + 1))) != kEndings.end();
}

bool is_image(const std::string& path) {
  if (named_as_image(path)) return true;
  // O_NONBLOCK: opening a named pipe would wait for a writer.
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 132> start{};
  const ssize_t count = file ? ::pread(file.get(), start.data(), start.size(), 0) : 0;
  return count > 0 && !image_format({start.data(), static_cast<std::size_t>(count)}).empty();
}

}  // namespace gpurun
