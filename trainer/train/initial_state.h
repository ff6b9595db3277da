#pragma once

#include "trainer/state/training_state.h"
#include "trainer/train/replica.h"
#include "trainer/train/training.h"

namespace gpurun {

/// Gives every rank the tensors and the state to begin with: those of the assignment's checkpoint,
/// or the initial weights and step 0.
[[nodiscard]] TrainingState begin_training(const TrainingSetup& setup, const Assignment& assignment,
                                           Replica& replica, Communicator& communicator,
                                           TrainingObserver& observer);

}  // namespace gpurun
