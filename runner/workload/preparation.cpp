#include "runner/workload/preparation.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "common/core/error.h"
#include "runner/devices/topology.h"
#include "runner/launch/environment.h"
#include "runner/plan/gpu_plan.h"
#include "runner/report/preparation_view.h"
#include "runner/runs/earlier_rules.h"
#include "runner/runs/earlier_run.h"

namespace gpurun {
namespace {

/// Whether a variable, from the job's `env` or else inherited, is `other` and not `usual`.
bool switched(const Job& job, const char* name, std::string_view usual, std::string_view other) {
  const auto own = job.env.find(name);
  const std::string_view value = own != job.env.end() ? own->second : own_variable(name);
  if (value.empty() || value == usual || value == other) return value == other;
  throw Error(Diagnosis{.fault = Fault::invalid_job,
                        .where = name,
                        .cause = fmt::format("'{}' is neither {} nor {}", value, usual, other),
                        .remedy = fmt::format("unset it, which means {}", usual)});
}

/// A residual block's shortcut can be a convolution.
bool may_convolve(const LayerSpec& layer) {
  return layer.kind.starts_with("conv") || !layer.layers.empty();
}

void request_survey(const Job& job, bool convolutions, Cluster& cluster) {
  const ResourcesSpec& resources = job.resources;
  const bool one_gpu = resources.gpus.count == 1 || resources.gpus.listed.size() == 1;
  const std::optional<Precision> precision = job.experiment.train.precision;
  cluster.request_survey(
      {.only = resources.gpus.listed,
       .environment = variables_of(job),
       .convolutions = convolutions,
       .collectives = cluster.size() > 1 || resources.workers.value_or(one_gpu ? 1 : 2) > 1,
       .tf32 = precision != Precision::fp32,
       .bf16 = precision == Precision::bf16});
}

}  // namespace

PreparationContext preparation_context(const Job& job) {
  const ResourcesSpec& resources = job.resources;
  std::int64_t threads = usable_threads();
  if (resources.threads)
    threads = std::min(threads, *resources.threads * resources.workers.value_or(1));
  return {.threads = static_cast<int>(threads), .output = job.output};
}

TrainingSetup prepare_training_setup(const Job& job, Console& console, bool quiet, Rules rules) {
  PreparationView view(console);
  PreparationContext context = preparation_context(job);
  context.announce = [&](const Notice& notice) { console.print(notice.message + "\n"); };
  if (!quiet) context.progressed = [&](const PreparationProgress& now) { view.progressed(now); };
  return make_training_setup(job.experiment, context, rules);
}

TrainingSetup prepare_to_run(const Job& job, RunMode mode, Console& console, bool quiet) {
  return prepare_by_earlier_rules(
      job.output, runs_to_consider(job, mode),
      [&](Rules rules) { return prepare_training_setup(job, console, quiet, rules); },
      [&](const std::filesystem::path& folder, const TrainingSetup& setup) {
        return would_take_up(folder, record_of(setup), mode);
      });
}

std::vector<Variable> variables_of(const Job& job) {
  std::vector<Variable> variables;
  for (const auto& [name, value] : own_environment()) {
    if (name.starts_with("NCCL_") || name.starts_with("OMPI_MCA_") || name.starts_with("UCX_")) {
      variables.push_back({.name = name, .value = value, .yields = true});
    }
  }
  for (const auto& [name, value] : job.env) variables.push_back({name, value});
  return variables;
}

Cluster::Teller teller_for(Console& console) {
  return [&console](const std::string& line) {
    console.print(line + '\n');
    console.flush();
  };
}

Preparation prepare(const Job& job, Cluster& cluster,
                    const std::function<TrainingSetup()>& prepare_here) {
  Hardware hardware;
  const bool wants_gpus = job.resources.device != ResourcesSpec::Device::cpu;
  if (wants_gpus) {
    hardware.graphs = !switched(job, "GPURUN_CUDA_GRAPHS", "1", "0");
    hardware.share_over_nccl = switched(job, "GPURUN_SHARE_GPUS", "mpi", "nccl");
    // It is for the probe and the workers, which do not check it.
    static_cast<void>(switched(job, "GPURUN_CUDA_KERNELS", "auto", "ptx"));
  }
  // cuDNN is slow to load, so a survey waits to hear whether the default model needs it.
  const auto& layers = job.experiment.model.layers;
  if (wants_gpus && layers)
    request_survey(job, std::ranges::any_of(*layers, may_convolve), cluster);
  TrainingSetup setup = prepare_here();
  if (wants_gpus && !layers) request_survey_again(job, setup, cluster);
  cluster.supply(setup);
  cluster.update(hardware);
  return {std::move(setup), std::move(hardware)};
}

void request_survey_again(const Job& job, const TrainingSetup& setup, Cluster& cluster) {
  request_survey(job, has_convolutions(setup.network), cluster);
}

}  // namespace gpurun
