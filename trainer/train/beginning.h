#pragma once

#include "trainer/checkpoint/training_state.h"
#include "trainer/train/replica.h"

namespace gpurun {

/// Gives every rank the tensors and the state that rank 0 begins with: those of the assignment's
/// checkpoint, or the initial weights and step 0.
[[nodiscard]] TrainingState begin_training(const Blueprint& blueprint, const Assignment& assignment,
                                           Replica& replica, Communicator& communicator);

}  // namespace gpurun
