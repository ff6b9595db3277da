#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "common/core/descriptor.h"
#include "runner/job/open_folder.h"
#include "runner/runs/checkpoint_index.h"

namespace gpurun {

/// The one shard that rank 0 streams.
inline constexpr const char* kFirstShard = "shard-00000.safetensors";

/// A checkpoint's folder while it is written, under a hidden name. It is removed unless it is
/// committed, and follows a run folder that is moved.
class PendingCheckpoint {
 public:
  explicit PendingCheckpoint(OpenFolder run);
  PendingCheckpoint(const PendingCheckpoint&) = delete;
  PendingCheckpoint& operator=(const PendingCheckpoint&) = delete;
  ~PendingCheckpoint();

  void append_to_shard(std::string_view bytes);
  /// Takes the history's file from the checkpoint of `step`, by a hard link, so that a checkpoint's
  /// cost does not grow with the run. False where that cannot be done.
  [[nodiscard]] bool share_history_with(std::int64_t step, std::int64_t bytes);
  /// Puts `lines` into the history's file, after its first `bytes`.
  void write_history(std::int64_t bytes, std::string_view lines);
  void commit(const CheckpointIndex& index, std::int64_t keep);

 private:
  [[nodiscard]] std::filesystem::path path() const;
  [[nodiscard]] Descriptor open(const char* name) const;

  OpenFolder run_;
  std::filesystem::path name_;
  Descriptor shard_;
};

}  // namespace gpurun
