#pragma once

#include "runner/plan/plan.h"

namespace gpurun {

/// The compute capability that tf32 and bf16 need.
inline constexpr int kLeastReducedCapability = 80;

/// The workers on GPUs, with the fallbacks and notices that explain them. If no GPU can train the
/// job, it has fallbacks and no workers. Throws an Error of `Fault::missing_resource` if the job
/// forbids a step down that it needs, or its `resources.memory` is too small.
[[nodiscard]] Plan plan_on_gpus(const Job& job, const TrainingSetup& setup, Hardware hardware);

/// Whether cuDNN would have work to do.
[[nodiscard]] bool has_convolutions(const Network& network);

}  // namespace gpurun
