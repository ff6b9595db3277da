#include "runner/plan/resume_plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/units.h"

namespace gpurun {
namespace {

/// A GPU's results do not depend on the host's threads, and `keep_workspaces` sees to the rest.
std::vector<StoredWorker> what_decides_rounding(std::vector<StoredWorker> workers) {
  for (StoredWorker& worker : workers) {
    if (worker.device == "gpu") worker.threads = 1;
    worker.workspace_bytes = 0;
  }
  return workers;
}

std::vector<StoredWorker> sketch_of(const Plan& plan) {
  std::vector<StoredWorker> workers;
  workers.reserve(plan.workers.size());
  for (const PlannedWorker& worker : plan.workers)
    workers.push_back(
        {worker.device, worker.role.threads, worker.role.micro_batch, worker.role.speed});
  return what_decides_rounding(workers);
}

Precision precision_of(const TrainingState& state) {
  if (state.bf16) return Precision::bf16;
  return state.tf32 ? Precision::tf32 : Precision::fp32;
}

std::string describe(const std::vector<StoredWorker>& workers, Precision precision,
                     Sharding sharding) {
  const StoredWorker& first = workers.front();
  const bool cpu = first.device == "cpu";
  const std::string threads =
      pluralize(first.threads, "thread") + (precision == Precision::bf16 ? " in bf16" : "");
  return fmt::format(
      "{} ({}, {} at a time{})", pluralize(std::ssize(workers), cpu ? "CPU worker" : "GPU worker"),
      cpu ? threads : name_of(precision), pluralize(first.micro_batch, "row"),
      sharding == Sharding::none ? "" : fmt::format(", sharded {}", name_of(sharding)));
}

/// The plan with the earlier threads, micro-batch and sharding, where the job names none.
Plan pinned_plan(Job job, TrainingSetup setup, const Hardware& hardware,
                 const std::vector<StoredWorker>& earlier, Sharding least) {
  if (!job.resources.shard && least != Sharding::none) job.resources.shard = least;
  std::optional<std::int64_t>& micro_batch = setup.experiment.train.micro_batch;
  if (!micro_batch)
    micro_batch = std::ranges::max_element(earlier, {}, &StoredWorker::micro_batch)->micro_batch;
  if (!job.resources.threads && earlier.front().device == "cpu")
    job.resources.threads = earlier.front().threads;
  return make_plan(job, setup, hardware);
}

/// The workspace decides which of the libraries' algorithms can be had.
Plan keep_workspaces(Plan plan, const std::vector<StoredWorker>& earlier) {
  for (std::size_t rank = 0; rank < earlier.size(); ++rank) {
    PlannedWorker& worker = plan.workers[rank];
    const std::int64_t before = earlier[rank].workspace_bytes;
    if (!worker.role.gpu || before == 0) continue;
    std::int64_t& now = worker.role.gpu->workspace_bytes;
    if (now < before) {
      plan.warnings.push_back(
          {.cause = "plan_changed",
           .message = fmt::format("rank {} had a workspace of {}, and now has room for {}; the "
                                  "result may differ from an unbroken run's by rounding",
                                  rank, format_bytes(before), format_bytes(now))});
      break;
    }
    worker.planned_bytes -= now - before;
    now = before;
  }
  return plan;
}

}  // namespace

Plan plan_to_resume(const Job& job, const TrainingSetup& setup, const Hardware& hardware,
                    const TrainingState& state) {
  Plan plan = make_plan(job, setup, hardware);
  const std::vector<StoredWorker> earlier = what_decides_rounding(state.workers);
  const Precision earlier_precision = precision_of(state);
  if (earlier.empty() || (sketch_of(plan) == earlier && plan.precision == earlier_precision &&
                          plan.savings.sharding == state.sharding))
    return keep_workspaces(std::move(plan), state.workers);

  const std::string before = describe(earlier, earlier_precision, state.sharding);
  const std::string now = describe(sketch_of(plan), plan.precision, plan.savings.sharding);
  if (earlier.size() == plan.workers.size() &&
      earlier.front().device == plan.workers.front().device &&
      plan.precision == earlier_precision) {
    Plan pinned =
        pinned_plan(job, setup, hardware, earlier,
                    state.sharding > plan.savings.sharding ? state.sharding : Sharding::none);
    if (sketch_of(pinned) == earlier && pinned.savings.sharding == state.sharding) {
      pinned.notices.push_back(
          {.cause = "plan_reused",
           .message = fmt::format(
               "the run keeps its {}, so that it equals an unbroken one; a new run would have {}",
               before, now),
           .remedy = "set resources.threads or train.micro_batch"});
      return keep_workspaces(std::move(pinned), state.workers);
    }
  }
  plan.warnings.push_back(
      {.cause = "plan_changed",
       .message = fmt::format(
           "the checkpoint is from {}, and the run goes on with {}; the result will differ "
           "from an unbroken run's by rounding{}",
           before, now,
           setup.network.has_batch_norm ? ", or by more if batch_norm sees other parts of the batch"
                                        : "")});
  return plan;
}

}  // namespace gpurun
