#pragma once

#include <filesystem>
#include <string>

#include "runner/runs/sweep_record.h"
#include "runner/sweep/slots.h"

// How a sweep is put to the user.
namespace gpurun {

/// Which devices run trials, which do not, and why.
[[nodiscard]] std::string describe_slots(const SweepPlan& plan, std::size_t trials);
/// The table of trials and their values, for a plan.
[[nodiscard]] std::string describe_trials(const SweepRecord& record);
/// What `gpurun plan --json` prints.
[[nodiscard]] std::string sweep_plan_json(const SweepPlan& plan, const SweepRecord& record,
                                          const std::vector<Notice>& warnings);

/// "train.seed=1, train.batch_size=64"
[[nodiscard]] std::string describe_values(const SweepRecord& record, const TrialRecord& trial);
/// "validation loss 0.3124, accuracy 0.8571"; empty without scores.
[[nodiscard]] std::string describe_trial_scores(const TrialRecord& trial);

/// The ranked table, and the best run's path.
[[nodiscard]] std::string describe_ranking(const SweepRecord& record,
                                           const std::filesystem::path& folder);

}  // namespace gpurun
