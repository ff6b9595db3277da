#pragma once

#include <vector>

#include "runner/job/job.h"
#include "runner/plan/gpu_offer.h"
#include "runner/report/console.h"
#include "runner/supervise/agent_link.h"
#include "trainer/model/blueprint.h"

namespace gpurun {

/// What a plan is made from, beside the job and the agent's host.
struct Preparation {
  Blueprint blueprint;
  GpuOffer offer;
};

/// Prepares the data while the agent tests the GPUs that the job may use.
[[nodiscard]] Preparation prepare(const Job& job, AgentLink& agent, Console& console);

/// Has the agent test those GPUs once more.
void request_survey_again(const Job& job, const Blueprint& blueprint, AgentLink& agent);

/// The job's `env`.
[[nodiscard]] std::vector<Variable> variables_of(const Job& job);

}  // namespace gpurun
