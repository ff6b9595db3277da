#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <string>
#include <string_view>

#include "common/core/descriptor.h"
#include "common/core/files.h"

namespace gpurun {

/// A small file is read, since threads that map and unmap wait for each other. Any other is left
/// to `MappedFile`, which also says what is wrong with it.
class FileContent {
 public:
  explicit FileContent(const std::string& path) {
    constexpr off_t kSmall = 1 << 20;
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (file && ::fstat(file.get(), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_size <= kSmall) {
      read_.resize(status.st_size);
      if (::read(file.get(), read_.data(), read_.size()) == status.st_size) return;
      read_.clear();
    }
    mapped_ = MappedFile(path, Fault::invalid_data);
  }

  [[nodiscard]] std::string_view bytes() const { return read_.empty() ? mapped_.text() : read_; }

 private:
  std::string read_;
  MappedFile mapped_;
};

}  // namespace gpurun
