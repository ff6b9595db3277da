#include "runner/cli/preparation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "runner/plan/gpu_plan.h"
#include "trainer/core/error.h"

namespace gpurun {
namespace {

/// Whether a variable, from the job's `env` or else inherited, is `other` and not `usual`.
bool switched(const Job& job, const char* name, std::string_view usual, std::string_view other) {
  const auto own = job.env.find(name);
  const char* inherited = std::getenv(name);
  std::string value = inherited != nullptr ? inherited : "";
  if (own != job.env.end()) value = own->second;
  if (value.empty() || value == usual || value == other) return value == other;
  throw Error(Diagnosis{.fault = Fault::invalid_job,
                        .where = name,
                        .cause = fmt::format("'{}' is neither {} nor {}", value, usual, other),
                        .remedy = fmt::format("unset it, which means {}", usual)});
}

/// A residual block's shortcut can be a convolution.
bool may_convolve(const LayerSpec& layer) {
  return layer.kind == LayerKind::conv1d || layer.kind == LayerKind::conv2d ||
         layer.kind == LayerKind::residual;
}

SurveyRequest survey_request(const Job& job, bool convolutions) {
  const ResourcesSpec& resources = job.resources;
  const bool one_gpu = resources.gpus.count == 1 || resources.gpus.listed.size() == 1;
  return {.only = resources.gpus.listed,
          .environment = variables_of(job),
          .convolutions = convolutions,
          .collectives = resources.workers.value_or(one_gpu ? 1 : 2) > 1};
}

}  // namespace

std::vector<Variable> variables_of(const Job& job) {
  std::vector<Variable> variables;
  variables.reserve(job.env.size());
  for (const auto& [name, value] : job.env) variables.push_back({name, value});
  return variables;
}

Preparation prepare(const Job& job, AgentLink& agent, Console& console) {
  const PreparationContext context{
      .announce = [&](const Notice& notice) { console.print(notice.message + "\n"); },
      .output = job.output};
  const ResourcesSpec& resources = job.resources;
  if (resources.device == ResourcesSpec::Device::cpu)
    return {make_blueprint(job.experiment, context)};

  GpuOffer offer{.graphs = !switched(job, "GPURUN_CUDA_GRAPHS", "1", "0"),
                 .share_over_nccl = switched(job, "GPURUN_SHARE_GPUS", "mpi", "nccl")};
  const auto request = [&](bool convolutions) {
    agent.request_survey(survey_request(job, convolutions));
  };
  // cuDNN is slow to load, so a survey waits to hear whether the default model needs it.
  const auto& layers = job.experiment.model.layers;
  if (layers) request(std::ranges::any_of(*layers, may_convolve));
  Blueprint blueprint = make_blueprint(job.experiment, context);
  if (!layers) request(has_convolutions(blueprint.network));
  offer.survey = agent.survey();
  return {std::move(blueprint), std::move(offer)};
}

void request_survey_again(const Job& job, const Blueprint& blueprint, AgentLink& agent) {
  agent.request_survey(survey_request(job, has_convolutions(blueprint.network)));
}

}  // namespace gpurun
