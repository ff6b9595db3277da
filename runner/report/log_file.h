#pragma once

#include <fcntl.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "common/core/files.h"

namespace gpurun {

/// A file that only grows. It is made if it is not there, and both calls throw if they fail.
class LogFile {
 public:
  explicit LogFile(const std::filesystem::path& path)
      : path_(path), file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
    if (!file_) throw_errno(path_, "create the file");
  }

  void append(std::string_view text) const { write_all(file_.get(), text, path_); }

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace gpurun
