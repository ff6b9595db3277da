#pragma once

#include <memory>
#include <vector>

#include "trainer/train/replica.h"
#include "trainer/train/training.h"

namespace gpurun {

/// Makes this rank's replica. Memory that was free at planning may be gone by now: while any rank
/// lacks it, all ranks halve their micro-batches and try again, unless that would change what is
/// learned.
[[nodiscard]] std::unique_ptr<Replica> allocate_replica(
    const TrainingSetup& setup, std::vector<WorkerRole> workers, const MemorySavings& savings,
    Backend& backend, Communicator& communicator, TrainingObserver& observer);

}  // namespace gpurun
