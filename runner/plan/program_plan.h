#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/plan/plan.h"

namespace gpurun {

/// What all workers of one host are given.
struct ProgramHost {
  std::vector<Gpu> gpus;            ///< Each sees them all, in this order.
  std::optional<std::string> mask;  ///< `CUDA_VISIBLE_DEVICES`, if the inherited one will not do.
  std::optional<int> threads;       ///< Of each; empty where the program's own choice is right.
  AllReduceMode all_reduce =
      AllReduceMode::nccl;    ///< The first of NCCL's ways that works between its GPUs.
  bool in_bus_order = false;  ///< As in `GpuSurvey`.
};

/// Where a user's own program runs. A worker's `gpu` is the one that its `LOCAL_RANK` numbers.
struct ProgramPlan : Plan {
  std::vector<ProgramHost> devices;  ///< Of each of `hosts`.
};

/// What becomes of `workers: per_gpu` on hosts without a usable GPU.
enum class WithoutGpus { one_worker, one_per_cpu, refuse };

/// Throws an Error of `Fault::missing_resource` if the hosts cannot run the job.
[[nodiscard]] ProgramPlan plan_program(const Job& job, Hardware hardware,
                                       WithoutGpus without_gpus = WithoutGpus::one_worker);

/// A plan, and what its hosts have found for it.
struct CheckedPlan : ProgramPlan {
  std::vector<std::string> programs;  ///< The path on each of `hosts`.
};

}  // namespace gpurun
