#pragma once

#include "runner/job/job.h"
#include "runner/plan/program_plan.h"
#include "runner/supervise/cluster.h"

// What the hosts are asked before a user's own program starts.
namespace gpurun {

/// Has the agents test the GPUs, and brings the hardware up to date.
void survey_for_program(const Job& job, Cluster& cluster, Hardware& hardware);

/// Plans, and has each host look for the program. Throws if one cannot start it.
[[nodiscard]] CheckedPlan check_program(const Job& job, Cluster& cluster, const Hardware& hardware,
                                        WithoutGpus without_gpus = WithoutGpus::one_worker);

}  // namespace gpurun
