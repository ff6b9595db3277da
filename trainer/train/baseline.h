#pragma once

#include "trainer/train/replica.h"

namespace gpurun {

/// Scores the trivial model on the splits that `outcome` has scores for. It ignores the inputs, and
/// gives each class or label its share of the training rows, or each number its training mean. All
/// ranks must call it.
void add_baselines(const TrainingSetup& setup, Replica& replica, TrainingOutcome& outcome);

}  // namespace gpurun
