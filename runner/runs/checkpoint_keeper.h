#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/job/open_folder.h"
#include "runner/runs/checkpoint_folder.h"
#include "trainer/core/error.h"

namespace gpurun {

/// Holds a run's newest checkpoint for restarts, and writes checkpoints on a thread of its own, so
/// that a slow or full disk holds up neither training nor supervision.
class CheckpointKeeper {
 public:
  /// `start` is the checkpoint on disk that the run begins with, if there is one.
  CheckpointKeeper(OpenFolder run, std::int64_t keep, std::optional<SoundCheckpoint> start);

  /// If the disk falls behind, the oldest that wait are not written, beyond `keep` or 256 MiB.
  void take(std::int64_t step, std::string bytes);
  /// The newest, on disk or not.
  [[nodiscard]] std::optional<SoundCheckpoint> newest() const;
  [[nodiscard]] std::int64_t newest_step() const { return newest_step_; }

  /// The newest on disk; 0 for none.
  [[nodiscard]] std::int64_t written_step() const;
  [[nodiscard]] std::filesystem::path written_path() const {
    return CheckpointFolder(run_.path()).path_of(written_step());
  }
  /// Why checkpoints could not be written, since the last call.
  [[nodiscard]] std::vector<Diagnosis> take_failures();
  /// Whether all that was taken has been dealt with, after waiting for at most `patience`.
  [[nodiscard]] bool wait(std::chrono::milliseconds patience) const;

 private:
  struct Desk;

  OpenFolder run_;
  std::int64_t keep_;
  std::shared_ptr<const std::string> newest_;
  std::int64_t newest_step_ = 0;
  std::shared_ptr<Desk> desk_;  ///< Shared with the thread, which a hung disk can keep for ever.
};

}  // namespace gpurun
