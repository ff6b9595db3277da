#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/algorithm_choices.h"
#include "common/core/memory_savings.h"
#include "common/protocol/events.h"

namespace gpurun {

/// What decides the rounding of one worker's results.
struct StoredWorker {
  std::string device;  ///< "cpu" or "gpu"
  int threads = 1;
  std::int64_t micro_batch = 1;
  double speed = 1;                  ///< `WorkerRole::speed`
  std::int64_t workspace_bytes = 0;  ///< On a GPU; 0 if it is not known.

  bool operator==(const StoredWorker&) const = default;
};

/// The sums over the steps of an epoch that has not been closed.
struct OpenEpoch {
  std::int64_t rows = 0;
  double loss = 0;  ///< Each step's, times its rows.
  double correct = 0;
};

/// Where a run stands between two steps, beside its tensors. The order of the rows and all random
/// numbers follow from the seed and the step, so nothing here belongs to any one rank.
struct TrainingState {
  Progress progress;  ///< Of the last step done.
  OpenEpoch open_epoch;
  std::optional<Scores> validation;  ///< Of the last epoch closed.
  std::optional<Scores> best;        ///< The validation scores with the lowest loss.
  std::int64_t best_epoch = 0;
  std::vector<StoredWorker> workers;  ///< The plan that it was trained with.
  AlgorithmChoices algorithms;        ///< Likewise.
  bool tf32 = false;
  bool bf16 = false;
  Sharding sharding = Sharding::none;
};

/// As JSON, which is part of the checkpoint format.
[[nodiscard]] std::string write_state(const TrainingState& state);
/// Nothing if the text is not such JSON.
[[nodiscard]] std::optional<TrainingState> read_state(std::string_view text);

/// A line of a checkpoint's history, with its line end.
[[nodiscard]] std::string write_measurement(const MetricsRecord& measurement);
/// What cannot be read is passed over.
[[nodiscard]] std::vector<MetricsRecord> read_history(std::string_view lines);

}  // namespace gpurun
