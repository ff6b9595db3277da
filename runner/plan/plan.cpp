#include "runner/plan/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "runner/plan/cpu_division.h"
#include "runner/plan/gpu_choice.h"
#include "runner/plan/gpu_plan.h"
#include "runner/plan/memory_fit.h"
#include "trainer/core/error.h"
#include "trainer/core/shares.h"

namespace gpurun {
namespace {

constexpr int kFirstCapabilityWithTf32 = 80;
constexpr std::int64_t kAllRows = std::numeric_limits<std::int64_t>::max();

void require_mpirun(const Job& job, const Host& host) {
  if (job.resources.workers.value_or(1) == 1 || host.mpirun) return;
  throw Error(Diagnosis{
      .fault = Fault::missing_resource,
      .where = job.experiment.places.of("resources.workers"),
      .cause = fmt::format("{} workers need Open MPI's mpirun, which is not in PATH",
                           job.resources.workers.value_or(1)),
      .remedy = "install Open MPI (on Debian and Ubuntu, openmpi-bin) or load its module, or set "
                "resources.workers to 1"});
}

std::string reason_for_cpu(const Job& job, const GpuSurvey& survey) {
  if (job.resources.device == ResourcesSpec::Device::cpu) return "resources.device is cpu";
  std::string reason;
  for (const Notice& obstacle : survey.obstacles) {
    reason += (reason.empty() ? "" : "; ") + obstacle.message;
  }
  return reason.empty() ? "no GPU can train this job" : reason;
}

void place_on_cpu(const Job& job, const Blueprint& blueprint, const Host& host, Plan& plan) {
  const CpuDivision cpus = divide_cpus(job.resources, host);
  plan.oversubscribed = cpus.oversubscribed;
  plan.notices.insert(plan.notices.end(), cpus.notices.begin(), cpus.notices.end());
  // A tenth stays for code, stacks and the pages of the store in use.
  const MemoryLimit limit =
      memory_limit(job.resources, host.available_bytes / 10 * 9 / cpus.workers);
  const std::vector<std::int64_t> shares =
      divide_batch(blueprint.batch_rows, std::vector<double>(cpus.bindings.size(), 1.0));
  std::optional<Notice> split;
  for (std::size_t rank = 0; rank < shares.size(); ++rank) {
    const MemoryFit fit =
        fit_memory(blueprint, {.share = shares[rank], .threads = cpus.threads}, limit);
    if (!fit.fits) refuse_memory(job, fit, limit);
    if (!split) split = fit.split;
    plan.workers.push_back({.host = host.name,
                            .device = "cpu",
                            .name = host.cpu_name,
                            .role = {.micro_batch = fit.load.micro_batch,
                                     .threads = cpus.threads,
                                     .cpus = cpus.bindings[rank]},
                            .share = shares[rank],
                            .planned_bytes = fit.bytes});
  }
  if (split) plan.notices.push_back(*split);
}

/// One precision holds for all workers, so that a row's gradient does not depend on its rank.
void choose_precision(const Blueprint& blueprint, Plan& plan) {
  const std::optional<Precision> asked = blueprint.experiment.train.precision;
  if (asked == Precision::fp32) return;
  const auto without = std::ranges::find_if(plan.workers, [](const PlannedWorker& worker) {
    return !worker.gpu || worker.gpu->capability < kFirstCapabilityWithTf32;
  });
  if (without == plan.workers.end()) {
    plan.precision = Precision::tf32;
  } else if (asked) {
    const std::optional<Gpu>& gpu = without->gpu;
    plan.notices.push_back(
        {.cause = "tf32_unavailable",
         .message = "train.precision is tf32, but the run computes in fp32: " +
                    (gpu ? fmt::format("{} has compute capability {}.{}, and tf32 needs 8.0",
                                       label_of(*gpu), gpu->capability / 10, gpu->capability % 10)
                         : "the CPU has no tf32")});
  }
}

void check_idle_workers(const Blueprint& blueprint, Plan& plan) {
  const auto idle = std::ranges::count(plan.workers, 0, &PlannedWorker::share);
  if (idle == 0) return;
  plan.notices.push_back(
      {.cause = "idle_workers",
       .message = fmt::format("a batch of {} leaves {} of {} workers without a row",
                              blueprint.batch_rows, idle, plan.workers.size()),
       .remedy = "use fewer workers, or a larger train.batch_size"});
}

/// The one case in which the plan changes what is learned.
void check_batch_norm(const Job& job, const Blueprint& blueprint, Plan& plan) {
  const bool micro_batched = std::ranges::any_of(plan.workers, [](const PlannedWorker& worker) {
    return worker.role.micro_batch < worker.share;
  });
  const bool unsynced = blueprint.network.has_unsynced_batch_norm && plan.workers.size() > 1;
  // Where GPUs differ, it is the one with the least room.
  const PlannedWorker& tightest =
      *std::ranges::min_element(plan.workers, {}, [](const PlannedWorker& worker) {
        return worker.role.micro_batch < worker.share ? worker.role.micro_batch : kAllRows;
      });
  const std::int64_t seen = micro_batched || unsynced
                                ? divide_share(tightest.share, tightest.role.micro_batch).front()
                                : blueprint.batch_rows;
  if (seen == 1 && blueprint.network.needs_two_rows) {
    const bool by_memory = micro_batched && blueprint.experiment.train.micro_batch != 1;
    throw Error(Diagnosis{
        .fault = by_memory ? Fault::missing_resource : Fault::invalid_job,
        .where = job.experiment.places.of("model.layers"),
        .cause = "batch_norm would see one row at a time, and turn every row into the same values",
        .remedy = by_memory ? "allow more memory, or use layer_norm"
                            : "give each worker at least two rows at once, or use layer_norm"});
  }
  if (!blueprint.network.has_batch_norm || !(micro_batched || unsynced)) return;
  plan.warnings.push_back(
      {.cause = "batch_norm_partial",
       .message = fmt::format("batch_norm sees {} of the batch's {} rows at a time, so the result "
                              "depends on this plan",
                              seen, blueprint.batch_rows),
       .remedy = micro_batched
                     ? "allow more memory and a larger train.micro_batch, or use layer_norm"
                     : "set sync: true on batch_norm"});
}

}  // namespace

std::vector<Gpu> Plan::gpus() const {
  std::vector<Gpu> gpus;
  for (const PlannedWorker& worker : workers) {
    if (worker.gpu && std::ranges::count(gpus, *worker.gpu) == 0) gpus.push_back(*worker.gpu);
  }
  return gpus;
}

Plan make_plan(const Job& job, const Blueprint& blueprint, const Host& host,
               const GpuOffer& offer) {
  require_mpirun(job, host);
  Plan plan = job.resources.device == ResourcesSpec::Device::cpu
                  ? Plan{}
                  : plan_on_gpus(job, blueprint, host, offer);
  if (plan.workers.empty()) {
    plan.reason = reason_for_cpu(job, offer.survey);
    place_on_cpu(job, blueprint, host, plan);
  }
  plan.notices.insert(plan.notices.begin(), blueprint.notices.begin(), blueprint.notices.end());
  plan.warnings = blueprint.warnings;
  choose_precision(blueprint, plan);
  check_idle_workers(blueprint, plan);
  check_batch_norm(job, blueprint, plan);
  return plan;
}

Experiment planned_experiment(const Blueprint& blueprint, const Plan& plan) {
  Experiment experiment = blueprint.experiment;
  experiment.train.precision = plan.precision;
  return experiment;
}

Assignment make_assignment(const Job& job, const Blueprint& blueprint, const Plan& plan) {
  Assignment assignment{.experiment = planned_experiment(blueprint, plan),
                        .store = blueprint.dataset.store};
  for (const PlannedWorker& worker : plan.workers) assignment.workers.push_back(worker.role);
  if (const auto timeout = job.recovery.stall_timeout) assignment.patience_ms = timeout->count();
  const CheckpointSpec::Every& every = job.checkpoint.every;
  assignment.checkpoint_interval = {
      .seconds = std::chrono::duration<double>(every.time).count(),
      .steps = every.steps + every.epochs * blueprint.steps_per_epoch};
  return assignment;
}

}  // namespace gpurun
