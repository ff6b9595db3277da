#pragma once

#include <vector>
#include "runner/plan/plan.h"
#include "runner/supervise/cluster.h"
#include "runner/supervise/trainer_supervisor.h"

// What comes before each start of a group of workers, for a run or for a benchmark.
namespace gpurun {

/// For the cluster's present agents. Hosts without workers are let go.
[[nodiscard]] std::vector<AttemptHost> attempt_hosts(const Job& job, const Plan& plan,
                                                     Cluster& cluster);
/// Those, with the trainers to start.
[[nodiscard]] TrainerAttempt trainer_attempt(const Job& job, const TrainingSetup& setup,
                                             const Plan& plan, Cluster& cluster);

}  // namespace gpurun
