#pragma once

#include <filesystem>
#include <string>

#include "runner/runs/sweep_record.h"
#include "runner/sweep/slots.h"

// How a sweep is put to the user.
namespace gpurun {

/// Which devices run trials, which do not, and why.
[[nodiscard]] std::string describe_slots(const SweepPlan& plan, const SweepRecord& record);
/// The table of trials and their values, for a plan.
[[nodiscard]] std::string describe_trials(const SweepRecord& record);
/// What `gpurun plan --json` prints. It adds to `first`, which for folds is the plan of the first.
[[nodiscard]] std::string sweep_plan_json(const SweepPlan& plan, const SweepRecord& record,
                                          const std::vector<Notice>& warnings,
                                          const std::string& first = "{}");

/// "train.seed=1, train.batch_size=64"
[[nodiscard]] std::string describe_values(const SweepRecord& record, const TrialRecord& trial);
/// With four digits.
[[nodiscard]] std::string format_score(double value);
/// "validation loss 0.3124, accuracy 0.8571"; empty without scores.
[[nodiscard]] std::string describe_trial_scores(const TrialRecord& trial);

/// The ranked table, and the best run's path.
[[nodiscard]] std::string describe_ranking(const SweepRecord& record,
                                           const std::filesystem::path& folder);

}  // namespace gpurun
