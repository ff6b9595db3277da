#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/core/descriptor.h"

namespace gpurun {

/// A folder, wherever it is moved to. Its first path may come to mean another run's folder: a
/// `latest` link moves on, and a deleted run's number is given out again. Copies share it.
class FolderHandle {
 public:
  explicit FolderHandle(const std::filesystem::path& path);

  /// Where it is now: absolute, without links. Once it is deleted, a path that does not exist.
  [[nodiscard]] std::filesystem::path path() const;

 private:
  std::shared_ptr<const Descriptor> descriptor_;
  std::filesystem::path first_path_;
};

/// The folder that one run writes to. No other run can take it: it is locked for as long as this
/// object lives. Child processes do not inherit the lock.
class RunFolder {
 public:
  /// Locks `output`; or, if that is empty, the next of `runs`/`name`/001, 002, ..., and points
  /// the link `runs`/`name`/latest at it.
  [[nodiscard]] static RunFolder create(const std::string& name,
                                        const std::filesystem::path& output,
                                        const std::filesystem::path& runs = "runs");

  /// Throws what `create` would throw for a taken `output`, and creates nothing. It lets a run or
  /// a plan fail before the data is prepared.
  static void check(const std::filesystem::path& output);

  /// The folder that `create` would take now.
  [[nodiscard]] static std::filesystem::path next(const std::string& name,
                                                  const std::filesystem::path& output,
                                                  const std::filesystem::path& runs = "runs");

  /// After a run has been deleted: points `latest` at the newest that is left, or removes it.
  static void relink_latest(const std::filesystem::path& series);

  /// Takes up the folder of an earlier run; nothing if that run is live.
  [[nodiscard]] static std::optional<RunFolder> reopen(const std::filesystem::path& folder);

  /// The numbered folders in `series`, such as runs/NAME, newest first.
  [[nodiscard]] static std::vector<std::filesystem::path> numbered(
      const std::filesystem::path& series);

  /// Whether a living process holds the folder.
  [[nodiscard]] static bool is_live(const std::filesystem::path& folder);

  /// The folder that the process holds. Empty if there is none, or it is another user's process.
  [[nodiscard]] static std::filesystem::path held_by(pid_t pid);

  [[nodiscard]] const FolderHandle& place() const { return place_; }
  [[nodiscard]] std::filesystem::path path() const { return place_.path(); }

 private:
  RunFolder(const std::filesystem::path& path, Descriptor lock);

  FolderHandle place_;
  Descriptor lock_;
};

}  // namespace gpurun
