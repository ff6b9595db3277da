#pragma once

#include <functional>
#include <memory>

#include "trainer/train/replica.h"

// Steps that are run only to be timed. They spoil the replica's state, so they come after training
// or in place of it.
namespace gpurun {

using BackendMaker = std::function<std::unique_ptr<Backend>(Communicator&)>;

/// Adds to a training's `outcome` what the loop cannot measure: a step's fixed cost, and the time
/// that NCCL takes within a graph. It takes a few hundredths of the training's time, so a short run
/// does without. It waits for no other rank, and a failure loses only the measurement.
void add_step_times(const TrainingSetup& setup, Replica& replica, Backend& backend,
                    const BackendMaker& make_cpu, TrainingOutcome& outcome);

/// Measures the `StepTimes`, in about `seconds` for each figure. All ranks must call it.
[[nodiscard]] TrainingOutcome benchmark_steps(const TrainingSetup& setup, Replica& replica,
                                              Backend& backend, Communicator& communicator,
                                              double seconds);

}  // namespace gpurun
