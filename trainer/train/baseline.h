#pragma once

#include "trainer/train/replica.h"

namespace gpurun {

/// Scores the trivial model on the splits that `outcome` has scores for. All ranks must call it.
void add_baselines(const TrainingSetup& setup, Replica& replica, TrainingOutcome& outcome);

}  // namespace gpurun
