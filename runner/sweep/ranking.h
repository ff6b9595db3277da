#pragma once

#include "runner/job/sweep.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {

/// Whether all trials mean the same by their loss.
[[nodiscard]] bool losses_compare(const Sweep& sweep);

/// Ranks the finished trials: by their loss if `by_loss`, else by accuracy or RMSE if all have it.
/// Validation scores come before those of the training rows, and test scores never decide.
void rank_trials(SweepRecord& record, bool by_loss);

}  // namespace gpurun
