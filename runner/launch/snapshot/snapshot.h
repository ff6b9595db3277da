#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runner/launch/snapshot/git.h"
#include "runner/launch/snapshot/layout.h"

// A snapshot is a folder with copies of a program's code. The program is started as usual, and a
// preloaded library gives it the copy whenever it reads one of those paths. So every path that it
// sees or makes is that of the real tree.
namespace gpurun {

/// One file of a snapshot's folder, on its way there or to another host.
struct SnapshotFile {
  std::filesystem::path path;  ///< Within the folder.
  std::string bytes;
  std::int64_t mode = 0600;
  std::int64_t modified = 0;  ///< In nanoseconds of the file clock; 0 for the time of writing.
};
using SnapshotFiles = std::vector<SnapshotFile>;

/// By absolute path: `code` or `configuration`.
using Originals = std::map<std::filesystem::path, snapshot::Kind>;

/// The snapshot of the originals as they are now. One that cannot be read is left out.
[[nodiscard]] SnapshotFiles capture_snapshot(const Originals& originals,
                                             const std::optional<GitState>& git);

class Snapshot {
 public:
  /// An empty path stands for the real tree.
  explicit Snapshot(std::filesystem::path folder) : folder_(std::move(folder)) {}
  /// Where a run or a sweep keeps its own.
  [[nodiscard]] static Snapshot in(const std::filesystem::path& run) {
    return Snapshot(run / "code-snapshot");
  }

  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

  /// Whether a whole one is there. Throws if it is damaged, or of another format.
  [[nodiscard]] bool is_stored() const;
  [[nodiscard]] bool is_stored_from(const SnapshotFiles& files) const;
  [[nodiscard]] std::optional<GitState> git() const;

  /// Replaces what is there. Code may hold secrets, so the folder is for its owner alone.
  void store(const SnapshotFiles& files) const;
  /// What to store on another host.
  [[nodiscard]] SnapshotFiles load() const;
  void remove() const;

  /// Where the copy of an absolute path is, or would be.
  [[nodiscard]] std::filesystem::path copy_of(const std::filesystem::path& original) const;
  /// What the program of a run that has written nothing reads for that path: the copy, or itself.
  [[nodiscard]] std::filesystem::path shown_for(const std::filesystem::path& original) const;
  /// Whether the program of that run has opened any copy.
  [[nodiscard]] bool was_used_by(const std::filesystem::path& run) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace gpurun
