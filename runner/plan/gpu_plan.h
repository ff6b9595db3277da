#pragma once

#include "runner/plan/plan.h"

namespace gpurun {

/// The compute capability that tf32 and bf16 need.
inline constexpr int kLeastReducedCapability = 80;

/// The workers on GPUs, with the fallbacks and notices that explain them. If no GPU can train the
/// job, it has fallbacks and no workers. Throws an Error of `Fault::missing_resource` if the job
/// forbids a step down that it needs, or its `resources.memory` is too small.
[[nodiscard]] Plan plan_on_gpus(const Job& job, const TrainingSetup& setup, Hardware hardware);

/// Gives an obstacle to each GPU that a plan would take, but in which the job does not fit. It
/// saves the time if the run holds all GPUs and they are idle.
void rule_out_gpus_without_room(const Job& job, const TrainingSetup& setup, Hardware& hardware);

}  // namespace gpurun
