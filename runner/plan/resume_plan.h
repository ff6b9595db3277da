#pragma once

#include "runner/plan/plan.h"
#include "trainer/state/training_state.h"

namespace gpurun {

/// The plan for going on from a checkpoint. Only its own plan gives the bytes of an unbroken run,
/// so that is taken where the job leaves the choice open and it still fits. A notice tells of any
/// change.
[[nodiscard]] Plan plan_to_resume(const Job& job, const TrainingSetup& setup,
                                  const Hardware& hardware, const TrainingState& state);

}  // namespace gpurun
