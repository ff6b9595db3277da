#pragma once

#include <functional>

#include "runner/plan/plan.h"
#include "runner/supervise/cluster.h"
#include "runner/supervise/supervisor.h"

// What comes before each start of a group of workers, for a run or for a trial.
namespace gpurun {

/// Thrown when a stop signal comes while no workers train, so that there is nothing to save.
struct Stopped {
  int signal = 0;
};

/// Throws `Stopped` for a signal that has come, unless it `stops_nothing`. Ctrl-Z suspends.
void throw_if_stopped(const SignalQueue& signals,
                      const std::function<bool(int)>& stops_nothing = {});

/// For the cluster's present agents. Hosts without workers are let go.
[[nodiscard]] std::vector<Post> make_posts(const Job& job, const Plan& plan, Cluster& cluster);
/// Those, with the trainers to start.
[[nodiscard]] Attempt make_attempt(const Job& job, const TrainingSetup& setup, const Plan& plan,
                                   Cluster& cluster);

/// Starts new agents, and brings the hardware up to date with their hosts. With `test_gpus` those
/// are tested again. May throw `Stopped`.
void regroup(const Job& job, const TrainingSetup& setup, const SignalQueue& signals,
             Cluster& cluster, Hardware& hardware, bool test_gpus);

}  // namespace gpurun
