#pragma once

#include <string>
#include <vector>

#include "common/protocol/events.h"
#include "runner/plan/plan.h"

// Shares of the batch by measured speed.
namespace gpurun {

/// What tells a plan's workers from those of another, for `Speeds`.
[[nodiscard]] std::vector<std::string> worker_ids_of(const Plan& plan);

/// Whether `resources.balance` asks for this plan's workers to be timed.
[[nodiscard]] bool wants_balance(const Job& job, const Plan& plan);

/// The speeds at which all of the plan's workers would end a step together, from a trial of it.
/// Workers that are nearly alike all get 1, so that noise does not change a run's bytes.
[[nodiscard]] std::vector<double> balanced_speeds(const Plan& plan,
                                                  const std::vector<StepTimes>& paces);

/// For a model with batch norm, which learns nothing from one row.
[[nodiscard]] std::vector<double> with_two_rows_each(const std::vector<double>& speeds,
                                                     std::int64_t batch_rows);

/// The part of a step that does not grow with its rows, from the seconds for one row and for
/// `rows`. For one row that is all of it, however the two timings differ.
[[nodiscard]] double fixed_seconds(double one_row, double step, std::int64_t rows);

}  // namespace gpurun
