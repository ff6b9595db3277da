#pragma once

#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "common/core/error.h"
#include "common/core/shared_library.h"
#include "trainer/data/sources/image/decoder.h"

// The formats whose libraries are opened for the first such file. Linked, they and the ten that
// they need would be loaded at every start.
namespace gpurun {

/// Why a file that may be sound is not read. The caller of a decoder adds the file's name.
class UnsupportedImage : public std::runtime_error {
 public:
  UnsupportedImage(const std::string& cause, std::string remedy)
      : std::runtime_error(cause), remedy_(std::move(remedy)) {}

  [[nodiscard]] const std::string& remedy() const { return remedy_; }

 private:
  std::string remedy_;
};

/// `packages` are those that hold the library `file`.
[[nodiscard]] inline SharedLibrary open_codec_library(const char* file,
                                                      const std::string& packages) {
  try {
    return SharedLibrary(file);
  } catch (const Error& error) {
    throw UnsupportedImage(
        "needs a library that cannot be loaded: " + error.diagnoses().front().cause,
        "install the package " + packages + ", or convert the image to PNG");
  }
}

[[nodiscard]] std::unique_ptr<Decoder> open_webp(std::string_view bytes);
[[nodiscard]] std::unique_ptr<Decoder> open_tiff(std::string_view bytes);

}  // namespace gpurun
