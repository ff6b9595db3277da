#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runner/job/stored_job.h"

namespace gpurun {

/// Changes to files that can be taken back, so that a refused submission leaves nothing.
class FileTransaction {
 public:
  /// Notes how `path` is now, and which folders above it are missing, before others change them.
  void expect(const std::filesystem::path& path);
  /// Notes something that has just been created.
  void created(const std::filesystem::path& path) { before_.push_back({path}); }

  /// Creates the folders above it too.
  void write(const std::filesystem::path& file, std::string_view bytes,
             FileAccess readers = FileAccess::all);
  void write(const std::vector<StoredFile>& files);
  void remove(const std::filesystem::path& file);

  /// Makes way for a new folder of that name.
  void set_aside(const std::filesystem::path& folder);

  /// Removes what was set aside.
  void keep();
  /// As far as it can. A new folder stays if someone else has put anything in it.
  void undo();

 private:
  struct Before {
    std::filesystem::path path;
    std::optional<std::string> bytes;  ///< Empty if it did not exist.
    FileAccess readers = FileAccess::all;
  };
  std::vector<Before> before_;
  std::vector<std::filesystem::path> replaced_;
};

}  // namespace gpurun
