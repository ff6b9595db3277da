#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "common/protocol/events.h"
#include "runner/job/job.h"
#include "runner/report/console.h"
#include "runner/runs/sweep_record.h"
#include "trainer/data/dataset.h"

namespace gpurun {

/// The folds of a job, which have all finished.
struct FinishedFolds {
  const Job& job;
  std::filesystem::path folder;
  const SweepRecord& record;
  const std::vector<Dataset>& data;  ///< Each fold's own.
  bool on_cpu = false;               ///< No GPU could be used for them.
  std::function<bool()> is_stopped;  ///< Asked between chunks of rows.
};

struct AverageScores {
  /// Only its scores and baselines: `validation` is of the out-of-fold predictions.
  TrainingOutcome outcome;
  std::vector<Notice> warnings;  ///< Of `out_of_fold.csv`.
};

/// Writes the folder's `model.safetensors` and `out_of_fold.csv`. Nothing if it is stopped.
[[nodiscard]] std::optional<AverageScores> average_folds(const FinishedFolds& folds,
                                                         Console& console);

}  // namespace gpurun
