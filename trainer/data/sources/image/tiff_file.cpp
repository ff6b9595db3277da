#include "trainer/data/sources/image/tiff_file.h"

#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <new>
#include <vector>

namespace gpurun {
namespace {

struct TiffDirectory {
  double width = 0;
  double height = 0;
  std::uint32_t kind = 0;  ///< FILETYPE_ bits.

  [[nodiscard]] bool is_auxiliary() const {
    return (kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) != 0;
  }
  /// Not all writers mark a thumbnail or a pyramid's level. It has the proportions of the image,
  /// but for rounding, and at most half its size.
  [[nodiscard]] bool accompanies(const TiffDirectory& full) const {
    return is_auxiliary() ||
           ((kind & FILETYPE_PAGE) == 0 && width < full.width && 2 * width <= full.width + 1 &&
            std::abs(width * full.height - height * full.width) <= full.width + full.height);
  }
};

[[noreturn]] void refuse_tiff_stack() {
  throw UnsupportedImage("is a stack of several pages",
                         "save the page that you mean, or each one, as a file of its own");
}

/// ImageJ gives a large stack one directory, and counts its pages in the description.
bool describes_stack(const char* description) {
  const std::string_view text = description != nullptr ? description : "";
  return text.starts_with("ImageJ=") && text.find("\nimages=") != std::string_view::npos &&
         text.find("\nimages=1\n") == std::string_view::npos;
}

}  // namespace

Libtiff::Libtiff() {
  // A few messages bypass a file's own handlers, and would be printed.
  TIFFSetErrorHandler(nullptr);
  TIFFSetWarningHandler(nullptr);
}

const Libtiff& libtiff() {
  static const Libtiff functions;
  return functions;
}

TiffFile::TiffFile(std::string_view bytes) : bytes_(bytes) {
  open();
  go_to_full_image();
}

void TiffFile::open() {
  const Libtiff& api = libtiff();
  const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(
      api.TIFFOpenOptionsAlloc(), api.TIFFOpenOptionsFree);
  if (!options) throw std::bad_alloc();
  api.TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
  api.TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_warning, this);
  const auto read = [](thandle_t self, void* to, tmsize_t count) -> tmsize_t {
    auto& file = *static_cast<TiffFile*>(self);
    if (file.position_ > file.bytes_.size()) return 0;
    const std::size_t copied = file.bytes_.copy(static_cast<char*>(to), count, file.position_);
    file.position_ += copied;
    return static_cast<tmsize_t>(copied);
  };
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto seek = [](thandle_t self, toff_t offset, int whence) -> toff_t {
    auto& file = *static_cast<TiffFile*>(self);
    if (whence != SEEK_SET) offset += whence == SEEK_END ? file.bytes_.size() : file.position_;
    return file.position_ = offset;
  };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t self) -> toff_t {
    return static_cast<TiffFile*>(self)->bytes_.size();
  };
  const auto map = [](thandle_t self, void** start, toff_t* length) {
    const std::string_view bytes = static_cast<TiffFile*>(self)->bytes_;
    *start = const_cast<char*>(bytes.data());  // NOLINT(*-const-cast): it is only read.
    *length = bytes.size();
    return 1;
  };
  const auto unmap = [](thandle_t, void*, toff_t) {};
  tiff_.reset(api.TIFFClientOpenExt("TIFF", "r", this, read, write, seek, close, size, map, unmap,
                                    options.get()));
  check_directory(tiff_ != nullptr);
}

void TiffFile::go_to_full_image() {
  constexpr std::size_t kMostDirectories = 64;  // More than any pyramid has, with its masks.
  std::vector<TiffDirectory> all;
  while (true) {
    all.push_back({static_cast<double>(field<std::uint32_t>(TIFFTAG_IMAGEWIDTH)),
                   static_cast<double>(field<std::uint32_t>(TIFFTAG_IMAGELENGTH)),
                   field<std::uint32_t>(TIFFTAG_SUBFILETYPE)});
    if (libtiff().TIFFLastDirectory(get()) != 0) break;
    if (all.size() == kMostDirectories) refuse_tiff_stack();
    check_directory(libtiff().TIFFReadDirectory(get()) != 0);
  }
  const auto full = std::ranges::max_element(all, {}, [](const TiffDirectory& one) {
    return std::pair(!one.is_auxiliary(), one.width * one.height);
  });
  for (const TiffDirectory& other : all) {
    if (&other != &*full && !other.accompanies(*full)) refuse_tiff_stack();
  }
  if (all.size() > 1) {
    check_directory(libtiff().TIFFSetDirectory(get(), static_cast<tdir_t>(full - all.begin())) !=
                    0);
  }
  if (field<std::uint32_t>(TIFFTAG_IMAGEDEPTH, 1) > 1 ||
      describes_stack(field<const char*>(TIFFTAG_IMAGEDESCRIPTION))) {
    refuse_tiff_stack();
  }
  std::uint16_t children = 0;
  const std::uint64_t* offsets = nullptr;
  libtiff().TIFFGetField(get(), TIFFTAG_SUBIFD, &children, &offsets);
  if (full->is_auxiliary() && children > 0) {
    throw UnsupportedImage("is a preview with other data behind it, as in a camera's raw file",
                           "export the full image as PNG or JPEG, or remove it");
  }
}

void TiffFile::read_tile(std::uint32_t x, std::uint32_t y, std::uint16_t plane,
                         std::span<std::uint8_t> to, tmsize_t size) const {
  const Libtiff& api = libtiff();
  const bool tiled = api.TIFFIsTiled(get()) != 0;
  const std::uint32_t tile =
      tiled ? api.TIFFComputeTile(get(), x, y, 0, plane) : api.TIFFComputeStrip(get(), y, plane);
  check_deflate(tile, to);
  const auto read = tiled ? api.TIFFReadEncodedTile : api.TIFFReadEncodedStrip;
  check(read(get(), tile, to.data(), size) == size);
}

/// libtiff stops when it has enough bytes, so damage that yields too many escapes the checksum.
void TiffFile::check_deflate(std::uint32_t tile, std::span<std::uint8_t> scratch) const {
  const auto compression = field<std::uint16_t>(TIFFTAG_COMPRESSION);
  if ((compression != COMPRESSION_ADOBE_DEFLATE && compression != COMPRESSION_DEFLATE) ||
      field<std::uint16_t>(TIFFTAG_FILLORDER) == FILLORDER_LSB2MSB) {
    return;
  }
  const std::uint64_t offset = libtiff().TIFFGetStrileOffset(get(), tile);
  if (offset > bytes_.size()) throw DamagedImage(kEndsEarly);
  const std::string_view packed =
      bytes_.substr(offset, libtiff().TIFFGetStrileByteCount(get(), tile));
  uLongf size = scratch.size();
  const int status = uncompress(scratch.data(), &size,
                                reinterpret_cast<const Bytef*>(packed.data()), packed.size());
  if (status == Z_MEM_ERROR) throw std::bad_alloc();
  check(status == Z_OK);
}

void TiffFile::check(bool succeeded) const {
  if (complaint_.front() != '\0') throw DamagedImage(complaint_.data());
  if (!succeeded) throw DamagedImage("its data is not valid");
}

void TiffFile::check_directory(bool succeeded) {
  if (tag_lost_) throw DamagedImage("it ends before the last of its tags");
  if (succeeded) complaint_.front() = '\0';
  check(succeeded);
}

int TiffFile::note_error(TIFF* /*tiff*/, void* self, const char* /*module*/, const char* format,
                         va_list arguments) {
  auto& complaint = static_cast<TiffFile*>(self)->complaint_;
  if (complaint.front() != '\0') return 1;
  // NOLINTNEXTLINE(clang-diagnostic-format-nonliteral): the format is libtiff's.
  static_cast<void>(std::vsnprintf(complaint.data(), complaint.size(), format, arguments));
  std::ranges::replace(complaint, '\n', ' ');
  return 1;
}

/// Some codecs only warn of lost data, and fill it in.
int TiffFile::note_warning(TIFF* tiff, void* self, const char* module, const char* format,
                           va_list arguments) {
  const std::string_view source = module != nullptr ? module : "";
  const std::string_view text = format;
  if (text.starts_with("IO error")) static_cast<TiffFile*>(self)->tag_lost_ = true;
  const bool lost = source.starts_with("Fax") || source == "JPEGLib" || source == "LibJpeg" ||
                    source == "PackBitsDecode" || text.starts_with("Improper JPEG strip");
  return lost ? note_error(tiff, self, module, format, arguments) : 1;
}

}  // namespace gpurun
