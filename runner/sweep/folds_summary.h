#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/events.h"
#include "runner/runs/sweep_record.h"
#include "trainer/data/dataset.h"

// What a job's folds have come to, for scripts and for the screen.
namespace gpurun {

/// What the folds' own folders do not say.
struct FoldsOutcome {
  std::vector<Notice> notices;
  /// `validation` is of all out-of-fold predictions, and `test` of the average.
  std::optional<TrainingOutcome> scores;
  std::optional<Notice> error;  ///< That has kept the average from being made.
};

/// That of the average, or of the first fold that has failed.
[[nodiscard]] std::optional<Notice> error_of_folds(const SweepRecord& record,
                                                   const FoldsOutcome& outcome);

/// The content of `summary.json`. `first` is the first fold's data.
[[nodiscard]] std::string folds_summary_json(const SweepRecord& record,
                                             const std::filesystem::path& folder,
                                             const Dataset& first, const FoldsOutcome& outcome);

/// Those scores, with the sum of the folds' steps and the means of their baselines and importances.
[[nodiscard]] TrainingOutcome outcome_of_folds(const SweepRecord& record,
                                               const std::filesystem::path& folder,
                                               const Scores& validation,
                                               const std::optional<Scores>& test);

/// The table of the folds' scores, and the rows that each has trained on which device.
[[nodiscard]] std::string describe_folds(const SweepRecord& record,
                                         const std::filesystem::path& folder);

/// A warning if some class is not in the validation rows of every fold.
[[nodiscard]] std::optional<Notice> check_classes_of_folds(const std::vector<Dataset>& folds);

}  // namespace gpurun
