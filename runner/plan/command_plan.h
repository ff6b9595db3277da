#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runner/plan/plan.h"

namespace gpurun {

/// What all workers of one host are given.
struct CommandDevices {
  std::vector<Gpu> gpus;            ///< Each sees them all, in this order.
  std::optional<std::string> mask;  ///< `CUDA_VISIBLE_DEVICES`, if the inherited one will not do.
  std::optional<int> threads;       ///< Of each; empty where the program's own choice is right.
  AllReduceMode all_reduce =
      AllReduceMode::nccl;    ///< The first of NCCL's ways that works between its GPUs.
  bool in_bus_order = false;  ///< As in `GpuSurvey`.
};

/// Where a job's `command` runs. A worker's `gpu` is the one that its `LOCAL_RANK` numbers.
struct CommandPlan : Plan {
  std::vector<CommandDevices> devices;  ///< Of each of `hosts`.
  std::vector<std::string> programs;    ///< The path on each, once `check_command` has asked them.

  /// Every GPU that the command is given.
  [[nodiscard]] GpusOnHosts given_gpus() const;
};

/// What becomes of `workers: per_gpu` on hosts without a usable GPU.
enum class WithoutGpus { one_worker, one_per_cpu, refuse };

/// gpurun cannot know what a program needs. It takes a GPU for full if other programs leave less
/// than a quarter, and for usable if only gpurun's own kernels do not run on it.
void judge_gpus_for_command(const Job& job, Hardware& hardware);

/// Throws an Error of `Fault::missing_resource` if the hosts cannot run the job.
[[nodiscard]] CommandPlan make_command_plan(const Job& job, Hardware hardware,
                                            WithoutGpus without_gpus = WithoutGpus::one_worker);

}  // namespace gpurun
