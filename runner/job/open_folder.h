#pragma once

#include <filesystem>
#include <memory>

#include "common/core/descriptor.h"

namespace gpurun {

/// A folder, wherever it is moved to. Its first path may come to mean another run's folder: a
/// `latest` link moves on, and a deleted run's number is given out again. Copies share it.
class OpenFolder {
 public:
  explicit OpenFolder(const std::filesystem::path& path);

  /// Where it is now: absolute, without links. Once it is deleted, a path that does not exist.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  std::shared_ptr<const Descriptor> descriptor_;
  std::filesystem::path first_path_;
};

}  // namespace gpurun
