#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/core/error.h"
#include "common/protocol/events.h"
#include "runner/job/run_folder.h"
#include "runner/runs/checkpoints/save_queue.h"
#include "runner/runs/checkpoints/stored_checkpoint.h"
#include "runner/runs/run_record.h"

namespace gpurun {

/// Writes what the ranks stream into the run folder: its checkpoints, and at the end the model. No
/// call but `wait` waits for the disk. A file that cannot be written is dropped piece by piece, so
/// a full or hung disk does not end the training.
class CheckpointWriter {
 public:
  /// For one piece or one flush.
  static constexpr std::chrono::seconds kDiskTimeout{300};

  CheckpointWriter(FolderHandle run, RunRecord record, std::int64_t keep,
                   std::chrono::milliseconds timeout = kDiskTimeout);

  /// A group of workers begins, from this checkpoint if there is one.
  void begin(const StoredCheckpoint* start);
  void take(SavedFile file, std::string piece, int rank = 0);
  /// If the disk falls behind, checkpoints that would only be deleted again are not written.
  void commit(CheckpointEnd end, RunTotals totals, WallTime wall_time);
  /// The group has ended. What it has not finished is removed; so is its model, if not wanted.
  void end(bool with_model);

  /// How many pieces have left the memory since the last call.
  [[nodiscard]] std::int64_t take_count_of_pieces();
  [[nodiscard]] pollfd signal() const { return queue_.signal(); }
  /// As in `SaveQueue`.
  [[nodiscard]] bool wait(std::chrono::milliseconds timeout,
                          const std::function<void()>& check = {}) const {
    return queue_.wait(timeout, check);
  }

  /// The newest on disk; 0 for none.
  [[nodiscard]] std::int64_t written_step() const;
  [[nodiscard]] std::filesystem::path written_path() const;
  /// Why checkpoints could not be written, since the last call.
  [[nodiscard]] std::vector<Diagnosis> take_failures();
  /// After `end` with the model: why that is not in its place, or nothing if it is.
  [[nodiscard]] std::optional<Diagnosis> model_failure() const;

 private:
  struct Files;
  struct History;

  std::shared_ptr<Files> files_;
  std::shared_ptr<History> history_;
  RunRecord record_;
  std::int64_t keep_;
  std::chrono::milliseconds timeout_;
  SaveQueue queue_;
  /// The file that is on its way: none, all of it so far, or one that a hung disk has cost a part.
  enum class Arrival : std::uint8_t { none, whole, broken };
  Arrival arrival_ = Arrival::none;
};

}  // namespace gpurun
