#pragma once

#include <filesystem>
#include <string>

#include "runner/plan/plan.h"
#include "runner/report/summary.h"

// What the user reads at the end of a run that has outcomes.
namespace gpurun {

/// "loss 0.3124, accuracy 0.8571"
[[nodiscard]] std::string describe_scores(const Scores& scores);

/// How training ended, how fast it was and what held it back.
[[nodiscard]] std::string describe_ending(const RunState& state);

/// The scores, the rows that each device trained, and where the files are.
[[nodiscard]] std::string describe_results(const Plan& plan, const RunState& state,
                                           const std::filesystem::path& folder);

}  // namespace gpurun
