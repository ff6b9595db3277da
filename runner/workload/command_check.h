#pragma once

#include "runner/job/job.h"
#include "runner/plan/command_plan.h"
#include "runner/supervise/cluster.h"

// What the hosts are asked before a job's `command` starts.
namespace gpurun {

/// The GPU test to ask for, given any earlier survey in `hardware`.
[[nodiscard]] SurveyRequest command_survey(const Job& job, bool is_first_start);

/// Has the agents make it, and brings the hardware up to date.
void survey_for_command(const Job& job, Cluster& cluster, Hardware& hardware);

/// Plans, and has each host look for the program. Throws if one cannot start it.
[[nodiscard]] CommandPlan check_command(const Job& job, Cluster& cluster, const Hardware& hardware,
                                        WithoutGpus without_gpus = WithoutGpus::one_worker);

}  // namespace gpurun
