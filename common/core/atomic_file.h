#pragma once

#include <fcntl.h>

#include <filesystem>
#include <string_view>

#include "common/core/descriptor.h"
#include "common/core/files.h"

namespace gpurun {

/// Writes at the file's position, and lets the disk fall no more than 2 GiB behind. So the sync at
/// the end takes no longer for a larger file. `where` names it in an error.
void append_to_large_file(const Descriptor& file, std::string_view bytes, std::string_view where);

/// A file that is written piece by piece under a hidden name, and removed unless it is committed.
class AtomicFile {
 public:
  /// Errors name `path`.
  explicit AtomicFile(std::filesystem::path path, Readers readers = Readers::all);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::string_view bytes) { append_to_large_file(file_, bytes, path_.string()); }
  /// Waits for the disk, and gives the file its name.
  void commit();

 private:
  std::filesystem::path path_;
  Descriptor folder_;                ///< So that the file follows a folder that is moved.
  std::filesystem::path temporary_;  ///< Within the folder; empty once committed.
  Descriptor file_;
};

/// The hidden name beside `path` under which this thread makes or removes it; see `is_draft`.
[[nodiscard]] std::filesystem::path draft_of(const std::filesystem::path& path);

/// Waits until the disk has the file's content. `where` names it in an error.
void sync_file(const Descriptor& file, std::string_view where);
/// Makes the names in a folder survive a power cut, on a file system that can. `at` is as for
/// openat(2).
void sync_folder(const std::filesystem::path& path, int at = AT_FDCWD);

}  // namespace gpurun
