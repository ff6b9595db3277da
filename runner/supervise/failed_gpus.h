#pragma once

#include <vector>

#include "runner/plan/plan.h"
#include "runner/supervise/attempt.h"

// A GPU that fails during a run: whether it is to blame, and how that is put to the user. One that
// fails its test before a run is explained in devices/gpu_faults.cpp, and the errors that a
// `command` prints in framework_errors.cpp.
namespace gpurun {

/// For a GPU whose worker has failed before its first step.
void exclude_gpu_that_did_not_start(GpuSurvey& survey, const Gpu& gpu, const Diagnosis& failure);

/// Marks in the newly surveyed `hardware` the GPUs that have failed in this run. A GPU that has
/// failed once may well pass its test again.
void exclude_failed_gpus(Hardware& hardware, const Hardware& earlier, const Plan& plan,
                         const AttemptResult& result);

/// The result's failure, with the host and GPU of the worker at fault named beside its rank.
[[nodiscard]] std::vector<Diagnosis> name_devices(const Plan& plan, const AttemptResult& result);

}  // namespace gpurun
