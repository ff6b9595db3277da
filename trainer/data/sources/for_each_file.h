#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/descriptor.h"
#include "common/core/error.h"
#include "common/core/files.h"

// Reading many small files.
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

/// Calls `work` with the number of each file, on up to `threads` threads. Returns what is wrong
/// with those that fail, in their order. `progressed` may be empty; it gets the number of finished
/// files, on the caller's thread.
std::vector<Diagnosis> for_each_file(std::size_t files, int threads,
                                     const std::function<void(std::size_t)>& work,
                                     const std::function<void(std::int64_t)>& progressed);

/// What is wrong with single files of a data set, so that one run names many of them.
class ProblemList {
 public:
  /// Throws them all once there are so many that reading on would tell the user nothing new.
  void add(Diagnosis problem) {
    if (problems_.size() == kMostNamed) {
      problem.cause += "; the files after this one were not checked";
    }
    problems_.push_back(std::move(problem));
    if (problems_.size() > kMostNamed) throw_if_any();
  }

  void throw_if_any() const {
    if (!problems_.empty()) throw Error(problems_);
  }

 private:
  static constexpr std::size_t kMostNamed = 49;
  std::vector<Diagnosis> problems_;
};

}  // namespace gpurun
