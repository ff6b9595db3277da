#include "runner/plan/plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "runner/plan/cpu_division.h"
#include "trainer/core/error.h"
#include "trainer/core/shares.h"
#include "trainer/core/units.h"
#include "trainer/model/footprint.h"

namespace gpurun {
namespace {

/// The most that one worker may allocate.
struct MemoryLimit {
  std::int64_t bytes = 0;
  bool chosen = false;  ///< By `resources.memory`, and not by what the host has.

  [[nodiscard]] std::string describe() const {
    return chosen ? fmt::format("resources.memory is {}", format_bytes(bytes))
                  : fmt::format("{} is available to each worker", format_bytes(bytes));
  }
};

MemoryLimit memory_limit(const ResourcesSpec& resources, const Host& host, int workers) {
  // A tenth stays for code, stacks and the pages of the store in use.
  const std::int64_t available = host.available_bytes / 10 * 9 / workers;
  if (resources.memory && *resources.memory <= available) return {*resources.memory, true};
  return {available, false};
}

[[noreturn]] void refuse_memory(const Job& job, std::int64_t needed, const MemoryLimit& limit) {
  throw Error(Diagnosis{
      .fault = Fault::missing_resource,
      .where = job.experiment.places.of(limit.chosen ? "resources.memory" : "model"),
      .cause = fmt::format("training one row at a time needs {} ({} bytes), but {} ({} bytes)",
                           format_bytes(needed), format_count(needed), limit.describe(),
                           format_count(limit.bytes)),
      .remedy = limit.chosen ? "raise resources.memory, or use a smaller model"
                             : "use a smaller model or fewer workers, or free some memory"});
}

void choose_devices(const Job& job, const Host& host, Plan& plan) {
  if (job.resources.device == ResourcesSpec::Device::cpu) {
    plan.reason = "resources.device is cpu";
    return;
  }
  plan.fallbacks = host.gpu_obstacles;
  for (const Notice& obstacle : host.gpu_obstacles) {
    plan.reason += (plan.reason.empty() ? "" : "; ") + obstacle.message;
  }
}

void place_workers(const Job& job, const Blueprint& blueprint, const Host& host,
                   const CpuDivision& cpus, Plan& plan) {
  const MemoryLimit limit = memory_limit(job.resources, host, cpus.workers);
  const std::vector<std::int64_t> shares =
      divide_batch(blueprint.batch_rows, std::vector<double>(cpus.bindings.size(), 1.0));
  std::optional<Notice> split;
  for (std::size_t rank = 0; rank < shares.size(); ++rank) {
    const std::int64_t whole = std::max<std::int64_t>(shares[rank], 1);
    const std::int64_t wanted =
        std::min(whole, blueprint.experiment.train.micro_batch.value_or(whole));
    WorkerLoad load{.share = shares[rank], .micro_batch = wanted, .threads = cpus.threads};
    const std::int64_t fitted = fit_micro_batch(blueprint, load, limit.bytes);
    if (fitted == 0) {
      load.micro_batch = 1;
      refuse_memory(job, planned_bytes(blueprint, load), limit);
    }
    if (fitted < wanted && !split) {
      split = {.cause = "micro_batch_reduced",
               .message =
                   fmt::format("{} rows at once need {}, but {}, so they are trained {} at a time",
                               format_count(wanted), format_bytes(planned_bytes(blueprint, load)),
                               limit.describe(), format_count(fitted))};
    }
    load.micro_batch = fitted;
    plan.workers.push_back(
        {.host = host.name,
         .device = "cpu",
         .name = host.cpu_name,
         .role = {.micro_batch = fitted, .threads = cpus.threads, .cpus = cpus.bindings[rank]},
         .share = shares[rank],
         .planned_bytes = planned_bytes(blueprint, load)});
  }
  if (split) plan.notices.push_back(*split);
  if (const auto idle = std::ranges::count(shares, 0); idle > 0) {
    plan.notices.push_back(
        {.cause = "idle_workers",
         .message = fmt::format("a batch of {} leaves {} of {} workers without a row",
                                blueprint.batch_rows, idle, shares.size()),
         .remedy = "use fewer workers, or a larger train.batch_size"});
  }
}

/// The one case in which the plan changes what is learned.
void check_batch_norm(const Job& job, const Blueprint& blueprint, Plan& plan) {
  const bool micro_batched = std::ranges::any_of(plan.workers, [](const PlannedWorker& worker) {
    return worker.role.micro_batch < worker.share;
  });
  const bool unsynced = blueprint.network.has_unsynced_batch_norm && plan.workers.size() > 1;
  const PlannedWorker& first = plan.workers.front();
  const std::int64_t seen = micro_batched || unsynced
                                ? divide_share(first.share, first.role.micro_batch).front()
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

Plan make_plan(const Job& job, const Blueprint& blueprint, const Host& host) {
  const CpuDivision cpus = divide_cpus(job.resources, host);
  if (cpus.workers > 1 && !host.mpirun) {
    throw Error(Diagnosis{
        .fault = Fault::missing_resource,
        .where = job.experiment.places.of("resources.workers"),
        .cause =
            fmt::format("{} workers need Open MPI's mpirun, which is not in PATH", cpus.workers),
        .remedy = "install Open MPI (on Debian and Ubuntu, openmpi-bin) or load its module, or set "
                  "resources.workers to 1"});
  }
  Plan plan{.oversubscribed = cpus.oversubscribed,
            .notices = blueprint.notices,
            .warnings = blueprint.warnings};
  plan.notices.insert(plan.notices.end(), cpus.notices.begin(), cpus.notices.end());
  choose_devices(job, host, plan);
  place_workers(job, blueprint, host, cpus, plan);
  check_batch_norm(job, blueprint, plan);
  return plan;
}

Assignment make_assignment(const Blueprint& blueprint, const Plan& plan) {
  Assignment assignment{.experiment = blueprint.experiment, .store = blueprint.dataset.store};
  for (const PlannedWorker& worker : plan.workers) assignment.workers.push_back(worker.role);
  return assignment;
}

}  // namespace gpurun
