#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>

#include "runner/runs/checkpoints/run_totals.h"
#include "trainer/state/safetensors.h"
#include "trainer/state/training_state.h"

namespace gpurun {

/// A checkpoint on disk that is known to be whole. Its tensors stay there until they are fetched.
struct StoredCheckpoint {
  TrainingState state;
  RunTotals totals;
  WallTime wall_time;
  std::string history;  ///< `write_measurement` of each so far.
  bool history_is_whole = true;
  /// Some or all values of a tensor.
  struct Part {
    std::shared_ptr<const SafetensorsFile> shard;
    std::string name;

    [[nodiscard]] const auto& entry() const { return shard->entries().at(name); }
  };
  /// By tensor, and by their first value. They keep the files' room on the disk, also once those
  /// are deleted.
  std::map<std::string, std::map<std::int64_t, Part>> tensors;

  [[nodiscard]] bool has_best_weights() const;
  [[nodiscard]] bool fits(const TrainingSetup& setup) const;
  /// The bytes of `count` floats of a tensor, from its `first` on.
  [[nodiscard]] std::string fetch(const std::string& tensor, std::int64_t first,
                                  std::int64_t count) const;
};

// These throw an Error: of `Fault::invalid_data` for a damaged checkpoint, and of
// `Fault::invalid_job` for one that may well be whole, but cannot be read.

/// A folder, of format 2 or 3.
[[nodiscard]] StoredCheckpoint open_checkpoint(const std::filesystem::path& folder);
/// A single file, of format 1.
[[nodiscard]] StoredCheckpoint open_format1_checkpoint(const std::filesystem::path& file);

}  // namespace gpurun
