#include <chrono>
#include <cstdlib>
#include <thread>

#include "common/core/clocks.h"
#include "runner/cli/commands.h"
#include "runner/lease/lessee.h"
#include "runner/report/gpu_board.h"
#include "runner/supervise/agent_link.h"

namespace gpurun {
namespace {

/// Empty where NVML is missing or slow.
std::vector<GpuSample> sample_once(AgentLink& agent, const GpuSurvey& survey) {
  constexpr double kTimeoutSeconds = 3;
  if (survey.driver.empty() || survey.gpus.empty()) return {};
  SampleRequest request;
  for (const Gpu& gpu : survey.gpus) request.uuids.push_back(gpu.uuid);
  agent.send(request);
  for (const Stopwatch asked; asked.seconds() < kTimeoutSeconds;) {
    if (const std::optional<Sampled> sampled = agent.poll<Sampled>()) return sampled->samples;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return {};
}

}  // namespace

int gpu_status_command(bool json) {
  ::unsetenv("CUDA_VISIBLE_DEVICES");  // All of the host's are wanted.
  AgentLink agent(local_agent_command());
  // It leases nothing, so no GPU is touched.
  agent.send(SurveyRequest{.convolutions = false, .collectives = false});
  const GpuSurvey survey = agent.survey();
  const std::vector<GpuSample> samples = sample_once(agent, survey);
  const GpuBoard board = make_gpu_board(survey, samples, read_claims(), new_lessee({}).scope);
  print_result(json ? gpu_board_json(board) : describe_gpu_board(board));
  return 0;
}

}  // namespace gpurun
