#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/protocol/events.h"
#include "runner/runs/json_view.h"
#include "runner/runs/sweep_record.h"
#include "trainer/data/dataset.h"

// What a job's folds have come to, for scripts and for the screen.
namespace gpurun {

/// The folds' own summaries. That of a finished fold is read once.
class FoldSummaries {
 public:
  explicit FoldSummaries(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Empty for a fold that has not begun.
  [[nodiscard]] JsonView of(const TrialRecord& fold);

 private:
  std::filesystem::path folder_;
  std::map<std::string, JsonView> finished_;
};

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
[[nodiscard]] std::string folds_summary_json(const SweepRecord& record, FoldSummaries& summaries,
                                             const Dataset& first, const FoldsOutcome& outcome);

/// Adds the sum of the folds' steps, and the mean of their importances.
void complete_outcome(const SweepRecord& record, FoldSummaries& summaries,
                      TrainingOutcome& outcome);

/// A notice if some fold has kept an earlier epoch, by the rows that it is then scored on.
[[nodiscard]] std::optional<Notice> note_chosen_epochs(const SweepRecord& record,
                                                       FoldSummaries& summaries);

/// The table of the folds' scores, and the rows that each has trained on which device.
[[nodiscard]] std::string describe_folds(const SweepRecord& record, FoldSummaries& summaries);

/// A warning if some class is not in the validation rows of every fold.
[[nodiscard]] std::optional<Notice> check_classes_of_folds(const std::vector<Dataset>& folds);

}  // namespace gpurun
