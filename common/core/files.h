#pragma once

#include <fcntl.h>

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "common/core/descriptor.h"
#include "common/core/error.h"

namespace gpurun {

/// Writes all of `bytes` to a blocking descriptor. `where` names it in an error.
void write_all(int descriptor, std::string_view bytes, std::string_view where);

/// Who may read a file: all whom the umask lets, or only its owner.
enum class FileAccess { all, owner };

/// Replaces `path` so that a reader, or a crash, sees the old content or the new and never a mix.
void write_atomically(const std::filesystem::path& path, std::string_view bytes,
                      FileAccess readers = FileAccess::all);

/// Whether the file is one that `write_atomically` was killed in the middle of.
[[nodiscard]] bool is_temporary_file(const std::filesystem::path& path);
/// Removes those from a folder that nobody is writing to.
void remove_temporary_files(const std::filesystem::path& folder);

/// A regular file mapped read-only. Copies share the mapping.
class MappedFile {
 public:
  MappedFile() = default;
  /// `fault` is the kind of the error if the file cannot be read.
  MappedFile(const std::filesystem::path& path, Fault fault);

  [[nodiscard]] std::span<const std::byte> bytes() const { return {start_.get(), size_}; }
  [[nodiscard]] std::string_view text() const;

 private:
  std::shared_ptr<const std::byte> start_;
  std::size_t size_ = 0;
};

/// Writes at the file's position, and lets the disk fall no more than 2 GiB behind. So the sync at
/// the end takes no longer for a larger file. `where` names it in an error.
void append_to_large_file(const Descriptor& file, std::string_view bytes, std::string_view where);

/// A file that is written piece by piece under a hidden name, and removed unless it is committed.
class AtomicFile {
 public:
  /// Errors name `path`.
  explicit AtomicFile(std::filesystem::path path, FileAccess readers = FileAccess::all);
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

/// The hidden name beside `path` under which this thread makes or removes it; see
/// `is_temporary_file`.
[[nodiscard]] std::filesystem::path temporary_path_for(const std::filesystem::path& path);

/// Waits until the disk has the file's content. `where` names it in an error.
void sync_file(const Descriptor& file, std::string_view where);
/// Makes the names in a folder survive a power cut, on a file system that can. `at` is as for
/// openat(2).
void sync_folder(const std::filesystem::path& path, int at = AT_FDCWD);

}  // namespace gpurun
