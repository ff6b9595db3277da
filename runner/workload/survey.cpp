#include "runner/workload/survey.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "common/core/error.h"
#include "runner/launch/process_spec.h"
#include "runner/plan/gpu_plan.h"
#include "runner/workload/command_check.h"

namespace gpurun {
namespace {

/// Whether a variable, from the job's `env` or else inherited, is `other` and not `usual`.
bool switched(const Job& job, const char* name, std::string_view usual, std::string_view other) {
  const auto own = job.env.find(name);
  const std::string_view value = own != job.env.end() ? own->second : own_variable(name);
  if (value.empty() || value == usual || value == other) return value == other;
  throw Error({.fault = Fault::invalid_job,
               .where = name,
               .cause = fmt::format("'{}' is neither {} nor {}", value, usual, other),
               .remedy = fmt::format("unset it, which means {}", usual)});
}

/// A residual block's shortcut can be a convolution.
bool may_convolve(const LayerSpec& layer) {
  return layer.kind.starts_with("conv") || !layer.layers.empty();
}

}  // namespace

SurveyRequest trainer_survey(const Job& job, bool convolutions, const Cluster& cluster) {
  const ResourcesSpec& resources = job.resources;
  const bool one_gpu = resources.gpus.count == 1 || resources.gpus.listed.size() == 1;
  const std::optional<Precision> precision = job.experiment.train.precision;
  const ModelSpec& model = job.experiment.model;
  const bool may_fine_tune = !model.pretrained.empty() || (!model.weights.empty() && !model.layers);
  return {.only = resources.gpus.listed,
          .environment = forwarded_variables(job),
          .convolutions = convolutions,
          .collectives = cluster.size() > 1 || resources.workers.value_or(one_gpu ? 1 : 2) > 1,
          .tf32 = precision != Precision::fp32,
          .bf16 = precision ? precision == Precision::bf16 : may_fine_tune};
}

std::vector<EnvVariable> forwarded_variables(const Job& job) {
  std::vector<EnvVariable> variables;
  for (const auto& [name, value] : own_environment()) {
    if (name.starts_with("NCCL_") || name.starts_with("OMPI_MCA_") || name.starts_with("UCX_")) {
      variables.push_back({.name = name, .value = value, .is_default = true});
    }
  }
  for (const auto& [name, value] : job.env) variables.push_back({name, value});
  return variables;
}

Cluster::LinePrinter line_printer(Console& console) {
  return [&console](const std::string& line) {
    console.print(line + '\n');
    console.flush();
  };
}

TrainingSetup prepare_during_survey(const Job& job, Cluster& cluster, Hardware& hardware,
                                    const std::function<TrainingSetup()>& prepare_here) {
  if (job.resources.device == ResourcesSpec::Device::cpu) return prepare_here();
  hardware.graphs = !switched(job, "GPURUN_CUDA_GRAPHS", "1", "0");
  hardware.share_over_nccl = switched(job, "GPURUN_SHARE_GPUS", "mpi", "nccl");
  // It is for the probe and the workers, which do not check it.
  static_cast<void>(switched(job, "GPURUN_CUDA_KERNELS", "auto", "ptx"));

  const auto survey = [&](bool convolutions) {
    cluster.request_survey(trainer_survey(job, convolutions, cluster));
  };
  // cuDNN is slow to load, so a survey waits to hear whether the default model needs it.
  const auto& layers = job.experiment.model.layers;
  if (layers) survey(std::ranges::any_of(*layers, may_convolve));
  TrainingSetup setup = prepare_here();
  if (!layers) survey(setup.network.uses_cudnn);
  return setup;
}

GpuReservation reservation_for(const Job& job, const TrainingSetup* setup, Cluster& cluster,
                               Hardware& hardware) {
  const auto survey = [&job, setup, &cluster] {
    cluster.request_survey(setup ? trainer_survey(job, setup->network.uses_cudnn, cluster)
                                 : command_survey(job, true));
  };
  const auto judge = [&job, setup](Hardware& offered) {
    setup ? rule_out_gpus_without_room(job, *setup, offered) : judge_gpus_for_command(job, offered);
  };
  return {job, cluster, hardware, {.survey = survey, .judge = judge}};
}

PlanInputs prepare_all_hosts(const Job& job, Cluster& cluster,
                             const std::function<TrainingSetup()>& prepare_here) {
  Hardware hardware;
  TrainingSetup setup = prepare_during_survey(job, cluster, hardware, prepare_here);
  cluster.send_data(setup);
  cluster.update(hardware);
  return {std::move(setup), std::move(hardware)};
}

}  // namespace gpurun
