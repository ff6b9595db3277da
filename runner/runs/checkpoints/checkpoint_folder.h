#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <map>
#include "common/core/descriptor.h"
#include "common/core/notice.h"
#include "runner/job/run_folder.h"
#include "runner/runs/checkpoints/checkpoint_index.h"
#include "runner/runs/checkpoints/stored_checkpoint.h"

namespace gpurun {

/// A run's `checkpoints/`, which holds one for each step. Only the run's holder may change it.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(std::filesystem::path run);

  [[nodiscard]] const std::filesystem::path& path() const { return folder_; }
  /// Where that step's checkpoint is, or would be.
  [[nodiscard]] std::filesystem::path path_of(std::int64_t step) const;
  /// Of those that say that they are of this run's experiment, whole or not; 0 for none.
  [[nodiscard]] std::int64_t newest_step() const;

  /// The newest that is whole and of this run's experiment. Each newer one is renamed out of the
  /// way, and named in `warnings`.
  [[nodiscard]] std::optional<StoredCheckpoint> load(const TrainingSetup& setup,
                                                     std::vector<Notice>& warnings) const;
  /// Gives a finished `PendingCheckpoint` its name, and only then removes those beyond the newest
  /// `keep`.
  void commit(const std::filesystem::path& pending, std::int64_t step, std::int64_t keep) const;

 private:
  std::filesystem::path run_;
  std::filesystem::path folder_;
};

/// The name of the file that a rank streams.
[[nodiscard]] std::string shard_file(int rank);

/// A checkpoint's folder while it is written, under a hidden name. It is removed unless it is
/// committed, and follows a run folder that is moved.
class PendingCheckpoint {
 public:
  explicit PendingCheckpoint(FolderHandle run);
  PendingCheckpoint(const PendingCheckpoint&) = delete;
  PendingCheckpoint& operator=(const PendingCheckpoint&) = delete;
  ~PendingCheckpoint();

  void append_to_shard(int rank, std::string_view bytes);
  /// Takes the history's file from the checkpoint of `step`, by a hard link, so that a checkpoint's
  /// cost does not grow with the run. False where that cannot be done.
  [[nodiscard]] bool share_history_with(std::int64_t step, std::int64_t bytes);
  /// Puts `bytes` into the file of that name, from `offset` on, and waits for the disk.
  void write(const char* name, std::int64_t offset, std::string_view bytes);
  void commit(const CheckpointIndex& index, std::int64_t keep);

 private:
  [[nodiscard]] std::filesystem::path path() const;
  [[nodiscard]] Descriptor open(const char* name) const;

  FolderHandle run_;
  std::filesystem::path name_;
  std::map<int, Descriptor> shards_;
};

}  // namespace gpurun
