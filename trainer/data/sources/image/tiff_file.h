#pragma once

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "trainer/data/sources/image/codec_library.h"

namespace gpurun {

struct Libtiff {
  Libtiff();

  SharedLibrary library = open_codec_library("libtiff.so.6", "libtiff6 (with conda, libtiff)");
  GPURUN_LIBRARY_FUNCTION(TIFFSetErrorHandler);
  GPURUN_LIBRARY_FUNCTION(TIFFSetWarningHandler);
  GPURUN_LIBRARY_FUNCTION(TIFFOpenOptionsAlloc);
  GPURUN_LIBRARY_FUNCTION(TIFFOpenOptionsFree);
  GPURUN_LIBRARY_FUNCTION(TIFFOpenOptionsSetErrorHandlerExtR);
  GPURUN_LIBRARY_FUNCTION(TIFFOpenOptionsSetWarningHandlerExtR);
  GPURUN_LIBRARY_FUNCTION(TIFFClientOpenExt);
  GPURUN_LIBRARY_FUNCTION(TIFFClose);
  GPURUN_LIBRARY_FUNCTION(TIFFLastDirectory);
  GPURUN_LIBRARY_FUNCTION(TIFFReadDirectory);
  GPURUN_LIBRARY_FUNCTION(TIFFSetDirectory);
  GPURUN_LIBRARY_FUNCTION(TIFFGetField);
  GPURUN_LIBRARY_FUNCTION(TIFFSetField);
  GPURUN_LIBRARY_FUNCTION(TIFFIsCODECConfigured);
  GPURUN_LIBRARY_FUNCTION(TIFFIsTiled);
  GPURUN_LIBRARY_FUNCTION(TIFFComputeStrip);
  GPURUN_LIBRARY_FUNCTION(TIFFComputeTile);
  GPURUN_LIBRARY_FUNCTION(TIFFGetStrileOffset);
  GPURUN_LIBRARY_FUNCTION(TIFFGetStrileByteCount);
  GPURUN_LIBRARY_FUNCTION(TIFFReadEncodedStrip);
  GPURUN_LIBRARY_FUNCTION(TIFFReadEncodedTile);
  GPURUN_LIBRARY_FUNCTION(TIFFReadRGBAImageOriented);
};

[[nodiscard]] const Libtiff& libtiff();

/// A TIFF file in memory, open at the directory of its one full image. The bytes must outlive it.
class TiffFile {
 public:
  explicit TiffFile(std::string_view bytes);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;
  ~TiffFile() = default;

  [[nodiscard]] TIFF* get() const { return tiff_.get(); }
  /// `Value` must be the type that libtiff has for the tag.
  template <typename Value>
  [[nodiscard]] Value field(std::uint32_t tag, Value absent = {}) const {
    libtiff().TIFFGetField(get(), tag, &absent);
    return absent;
  }
  /// Unpacks the strip or tile that holds a pixel. It has `size` bytes, and `to` has room for a
  /// whole one, which the last strip need not be.
  void read_tile(std::uint32_t x, std::uint32_t y, std::uint16_t plane, std::span<std::uint8_t> to,
                 tmsize_t size) const;
  /// Throws if a call has failed, or has gone on without some of the data.
  void check(bool succeeded) const;

 private:
  void open();
  void go_to_full_image();
  void check_deflate(std::uint32_t tile, std::span<std::uint8_t> scratch) const;
  /// For a call that reads a directory, where libtiff also reports bad tags that it does without.
  void check_directory(bool succeeded);
  static int note_error(TIFF* tiff, void* self, const char* module, const char* format,
                        va_list arguments);
  static int note_warning(TIFF* tiff, void* self, const char* module, const char* format,
                          va_list arguments);

  std::string_view bytes_;
  std::uint64_t position_ = 0;
  std::array<char, 200> complaint_{};  ///< The first. Handlers may not throw, so it is no string.
  bool tag_lost_ = false;
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_{nullptr, libtiff().TIFFClose};
};

}  // namespace gpurun
