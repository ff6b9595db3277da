#include "runner/plan/plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "common/core/error.h"
#include "common/core/shares.h"
#include "common/core/units.h"
#include "runner/devices/versions.h"
#include "runner/plan/balance.h"
#include "runner/plan/cpu_assignment.h"
#include "runner/plan/fallbacks.h"
#include "runner/plan/gpu_plan.h"
#include "runner/plan/host_routes.h"
#include "runner/plan/memory_fit.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {
namespace {

/// Adds a notice for the hosts whose workers leave too little memory for the training rows.
void check_paging(const Dataset& dataset, const Hardware& hardware, Plan& plan) {
  const std::int64_t bytes = std::ssize(dataset.train.inputs) + std::ssize(dataset.train.targets);
  HostNotices notices(hardware.names_hosts);
  for (const HostHardware& offered : hardware.hosts) {
    std::int64_t room = offered.host.available_bytes;
    bool rereads = false;
    for (const PlannedWorker& worker : plan.workers) {
      if (worker.host != offered.host.name) continue;
      if (!worker.gpu) room -= worker.planned_bytes;
      rereads |= !worker.role.gpu || !worker.role.gpu->resident;
    }
    if (!rereads || bytes <= room) continue;
    notices.add(
        offered.host.name,
        Notice{"data_paged",
               fmt::format("the training rows take {}, which is more than the memory that "
                           "is left, so they are read from disk in every epoch",
                           format_bytes(bytes)),
               "allow more memory, or set XDG_CACHE_HOME to a folder on a fast local disk"});
  }
  notices.append_to(plan.notices);
}

constexpr std::int64_t kAllRows = std::numeric_limits<std::int64_t>::max();
constexpr double kUsualSecondsBetweenSaves = 30;

/// Open MPI joins the hosts, so one without it can only train alone.
void require_open_mpi(const Job& job, Hardware& hardware) {
  // Some builds for Slurm have no mpirun, and under srun none is needed.
  if (hardware.srun || hardware.hosts.size() == 1) return;
  const auto has_it = [](const HostHardware& one) { return one.host.mpirun.has_value(); };
  const auto rest = std::ranges::stable_partition(hardware.hosts, has_it);
  const auto first_left_out = std::max(rest.begin(), hardware.hosts.begin() + 1);
  HostNotices losses(true);
  for (auto one = first_left_out; one != hardware.hosts.end(); ++one) {
    losses.add(one->host.name,
               {.cause = "mpirun_missing",
                .message = "left out, since Open MPI's mpirun is not in its PATH",
                .remedy = "install Open MPI there (on Debian and Ubuntu, openmpi-bin), or set PATH "
                          "for logins without a terminal"});
  }
  losses.append_to(hardware.losses);
  if (first_left_out != hardware.hosts.end() &&
      job.resources.device == ResourcesSpec::Device::gpu) {
    const Notice& loss = hardware.losses.back();
    throw Error({Fault::missing_resource, job.experiment.places.of("resources.device"),
                 "resources.device is gpu, which allows no fewer hosts; " + loss.message,
                 loss.remedy});
  }
  hardware.hosts.erase(first_left_out, hardware.hosts.end());
}

void place_on_cpus(const Job& job, const TrainingSetup& setup, const Hardware& hardware,
                   Plan& plan) {
  std::vector<CpuAssignment> divisions;
  std::size_t workers = 0;
  for (const HostHardware& one : hardware.hosts) {
    workers += divisions.emplace_back(divide_cpus(job.resources, one.host)).bindings.size();
  }
  const std::vector<double> speeds = hardware.speeds_for(workers);
  const std::vector<std::int64_t> shares = divide_batch(setup.batch_rows, speeds);
  std::vector<WorkerRoom> rooms;
  for (std::size_t i = 0; i < divisions.size(); ++i) {
    const CpuAssignment& cpus = divisions[i];
    // A tenth stays for code, stacks and the pages of the store in use.
    const MemoryLimit limit =
        memory_limit(job.resources, hardware.hosts[i].host.available_bytes / 10 * 9 / cpus.workers);
    for (std::size_t local = 0; local < cpus.bindings.size(); ++local)
      rooms.push_back({{.share = shares[rooms.size()], .threads = cpus.threads}, limit});
  }
  const std::vector<MemoryFit> fits = fit_workers(setup, job.resources, rooms);
  plan.savings = fits.front().load.savings;
  HostNotices notices(hardware.names_hosts);
  for (std::size_t i = 0; i < divisions.size(); ++i) {
    const Host& host = hardware.hosts[i].host;
    const CpuAssignment& cpus = divisions[i];
    plan.hosts.push_back({.name = host.name,
                          .first_rank = static_cast<int>(plan.workers.size()),
                          .workers = cpus.workers,
                          .mpirun = host.mpirun.value_or("")});
    notices.add(host.name, cpus.notices);
    std::optional<Notice> split;
    for (const std::vector<int>& binding : cpus.bindings) {
      const std::int64_t share = shares[plan.workers.size()];
      const MemoryFit& fit = fits[plan.workers.size()];
      if (!fit.fits)
        refuse_memory(job, setup, fit, rooms[plan.workers.size()].limit, plan.fallbacks);
      if (!split) split = fit.split;
      plan.workers.push_back({.host = host.name,
                              .device = "cpu",
                              .name = host.cpu_name,
                              .role = {.speed = speeds[plan.workers.size()],
                                       .micro_batch = fit.load.micro_batch,
                                       .threads = cpus.threads,
                                       .cpus = binding},
                              .share = share,
                              .planned_bytes = fit.bytes});
    }
    if (split) notices.add(host.name, *split);
  }
  notices.append_to(plan.notices);
}

Plan place_workers(const Job& job, const TrainingSetup& setup, Hardware hardware) {
  Plan plan = job.resources.device == ResourcesSpec::Device::cpu || hardware.device_limit.cpu
                  ? Plan{}
                  : plan_on_gpus(job, setup, hardware);
  if (plan.workers.empty()) {
    plan.reason = reason_for_cpu(job, hardware);
    place_on_cpus(job, setup, hardware, plan);
  }
  if (hardware.speeds.workers.empty() || hardware.speeds.workers == worker_ids_of(plan))
    return plan;
  hardware.speeds = {};
  return place_workers(job, setup, std::move(hardware));
}

/// Keeps the first host that has a usable GPU, or else the first.
void keep_one_host(Hardware& hardware) {
  const auto has_gpu = [](const HostHardware& one) {
    return std::ranges::any_of(one.survey.gpus, &Gpu::usable);
  };
  const auto found = std::ranges::find_if(hardware.hosts, has_gpu);
  hardware.hosts = {found != hardware.hosts.end() && !hardware.device_limit.cpu
                        ? *found
                        : hardware.hosts.front()};
}

/// Why the worker cannot compute in what the job asks for, or by default in tf32.
std::optional<std::string> lack_of_precision(const PlannedWorker& worker, const Hardware& hardware,
                                             Precision asked) {
  if (const std::optional<Gpu>& gpu = worker.gpu) {
    if (gpu->capability >= kLeastReducedCapability) return std::nullopt;
    return fmt::format("{} has compute capability {}, and {} needs {}", label_of(*gpu),
                       format_capability(gpu->capability), name_of(asked),
                       format_capability(kLeastReducedCapability));
  }
  if (asked != Precision::bf16) return "the CPU has no tf32";
  const auto has_it = [&](const HostHardware& one) {
    return one.host.name == worker.host && one.host.multiplies_bf16;
  };
  if (std::ranges::any_of(hardware.hosts, has_it)) return std::nullopt;
  return fmt::format("the CPU of {} has no AVX-512 BF16", worker.host);
}

/// One precision holds for all workers, so that a row's gradient does not depend on its device. The
/// CPU takes bf16 only when asked.
void choose_precision(const TrainingSetup& setup, const Hardware& hardware, Plan& plan) {
  const std::optional<Precision> asked = setup.experiment.train.precision;
  if (asked == Precision::fp32) return;
  for (const PlannedWorker& worker : plan.workers) {
    const auto lack = lack_of_precision(worker, hardware, asked.value_or(Precision::tf32));
    if (!lack) continue;
    if (asked) {
      plan.notices.push_back(
          {.cause = asked == Precision::bf16 ? "bf16_unavailable" : "tf32_unavailable",
           .message = fmt::format("train.precision is {}, but the run computes in fp32: {}",
                                  name_of(*asked), *lack)});
    }
    return;
  }
  plan.precision = wanted_precision(setup);
}

void note_balance(Plan& plan) {
  const auto is_even = [](const PlannedWorker& worker) { return worker.role.speed == 1; };
  if (std::ranges::all_of(plan.workers, is_even)) return;
  plan.notices.push_back({.cause = "balanced",
                          .message = "the workers' shares of a batch follow their speed in a trial",
                          .remedy = "set resources.balance to even"});
}

void note_savings(const Job& job, Plan& plan) {
  const auto reason = [](bool asked) { return asked ? "" : "to fit the memory, "; };
  if (const Sharding sharding = plan.savings.sharding; sharding != Sharding::none) {
    plan.notices.push_back(
        {.cause = "sharded",
         .message = fmt::format("{}the {} workers divide the optimiser's state{} among them",
                                reason(job.resources.shard.has_value()), plan.workers.size(),
                                sharding == Sharding::gradients ? " and the gradients" : ""),
         .remedy = "set resources.shard"});
  }
  if (plan.savings.recompute) {
    plan.notices.push_back(
        {.cause = "recomputed",
         .message =
             fmt::format("{}activations are computed again in the backward pass, which is slower",
                         reason(job.resources.recompute.has_value())),
         .remedy = "set resources.recompute"});
  }
}

void check_idle_workers(const TrainingSetup& setup, Plan& plan) {
  const auto idle = std::ranges::count(plan.workers, 0, &PlannedWorker::share);
  if (idle == 0) return;
  plan.notices.push_back(
      {.cause = "idle_workers",
       .message = fmt::format("a batch of {} leaves {} of {} workers without a row",
                              setup.batch_rows, idle, plan.workers.size()),
       .remedy = "use fewer workers, or a larger train.batch_size"});
}

/// Batch norm over part of the batch learns something else, which memory alone must not decide.
void refuse_split_for_memory(const Job& job, const TrainingSetup& setup, const Plan& plan) {
  if (!forbids_splitting(setup)) return;
  const std::int64_t allowed = setup.experiment.train.micro_batch.value_or(kAllRows);
  std::int64_t wanted = 0;
  std::int64_t fitted = kAllRows;
  for (const PlannedWorker& worker : plan.workers) {
    const std::int64_t whole = std::min(worker.share, allowed);
    if (worker.role.micro_batch >= std::min(whole, fitted)) continue;
    wanted = whole;
    fitted = worker.role.micro_batch;
  }
  if (wanted == 0) return;
  throw Error({Fault::missing_resource, job.experiment.places.of("model.layers"),
               fmt::format("only {} of a worker's {} rows fit in memory at once, and batch_norm "
                           "over fewer rows gives another result",
                           fitted, wanted),
               fmt::format("allow more memory or use layer_norm; or accept that result, by "
                           "setting train.micro_batch to {}",
                           fitted)});
}

/// The one case in which the plan changes what is learned, if the job allows it.
void check_batch_norm(const Job& job, const TrainingSetup& setup, Plan& plan) {
  const bool micro_batched = std::ranges::any_of(plan.workers, [](const PlannedWorker& worker) {
    return worker.role.micro_batch < worker.share;
  });
  const bool unsynced = setup.network.has_unsynced_batch_norm && plan.workers.size() > 1;
  // Where GPUs differ, it is the one with the least room.
  const PlannedWorker& tightest =
      *std::ranges::min_element(plan.workers, {}, [](const PlannedWorker& worker) {
        return worker.role.micro_batch < worker.share ? worker.role.micro_batch : kAllRows;
      });
  const std::int64_t seen = micro_batched || unsynced
                                ? divide_share(tightest.share, tightest.role.micro_batch).front()
                                : setup.batch_rows;
  if (seen == 1 && setup.network.needs_two_rows) {
    const bool by_memory = micro_batched && setup.experiment.train.micro_batch != 1;
    throw Error({by_memory ? Fault::missing_resource : Fault::invalid_job,
                 job.experiment.places.of("model.layers"),
                 "batch_norm would see one row at a time, and turn every row into the same values",
                 by_memory ? "allow more memory, or use layer_norm"
                           : "give each worker at least two rows at once, or use layer_norm"});
  }
  refuse_split_for_memory(job, setup, plan);
  if (!setup.network.has_batch_norm || !(micro_batched || unsynced)) return;
  plan.warnings.push_back(
      {.cause = "batch_norm_partial",
       .message = fmt::format("batch_norm sees {} of the batch's {} rows at a time, so the result "
                              "depends on this plan",
                              seen, setup.batch_rows),
       .remedy = micro_batched
                     ? "allow more memory and a larger train.micro_batch, or use layer_norm"
                     : "set sync: true on batch_norm"});
}

}  // namespace

std::vector<Gpu> Plan::gpus(std::string_view host) const {
  std::vector<Gpu> gpus;
  for (auto worker = workers.begin(); worker != workers.end(); ++worker) {
    const auto shares_it = [&](const PlannedWorker& other) {
      return other.host == worker->host && other.gpu == worker->gpu;
    };
    const std::optional<Gpu>& gpu = worker->gpu;
    if (gpu && (host.empty() || worker->host == host) &&
        std::none_of(workers.begin(), worker, shares_it)) {
      gpus.push_back(*gpu);
    }
  }
  return gpus;
}

Plan make_plan(const Job& job, const TrainingSetup& setup, Hardware hardware) {
  if (hardware.device_limit.one_host) keep_one_host(hardware);
  require_open_mpi(job, hardware);
  Plan plan = place_workers(job, setup, hardware);
  if (!join_hosts(job, hardware, plan)) {
    give_up_network(job, plan, hardware);
    plan = place_workers(job, setup, hardware);
  }
  add_host_notices(hardware, plan);
  plan.notices.insert(plan.notices.begin(), setup.notices.begin(), setup.notices.end());
  plan.warnings = setup.warnings;
  plan.training_rows = setup.dataset.train.rows;
  choose_precision(setup, hardware, plan);
  plan.bf16_gradients = plan.workers.size() > 1 && setup.experiment.train.bf16_gradients;
  plan.gradient_bytes = setup.network.layout.trained_floats * (plan.bf16_gradients ? 2 : 4);
  check_paging(setup.dataset, hardware, plan);
  note_balance(plan);
  note_savings(job, plan);
  check_idle_workers(setup, plan);
  check_batch_norm(job, setup, plan);
  return plan;
}

Experiment planned_experiment(const TrainingSetup& setup, const Plan& plan) {
  Experiment experiment = setup.experiment;
  experiment.train.precision = plan.precision;
  return experiment;
}

Assignment make_assignment(const Job& job, const TrainingSetup& setup, const Plan& plan) {
  Assignment assignment{.experiment = write_experiment(planned_experiment(setup, plan)),
                        .places = setup.experiment.places,
                        .store = setup.dataset.store,
                        .savings = plan.savings};
  if (setup.pretrained) assignment.description = write_model_description(setup.description.value());
  for (const PlannedWorker& worker : plan.workers) assignment.workers.push_back(worker.role);
  if (const auto timeout = job.recovery.stall_timeout) assignment.timeout_ms = timeout->count();
  const CheckpointSpec::Every& every = job.checkpoint.every;
  assignment.checkpoint_interval = {.seconds = std::chrono::duration<double>(every.time).count(),
                                    .steps = every.steps + every.epochs * setup.steps_per_epoch};
  if (every == CheckpointSpec::Every{}) {
    assignment.checkpoint_interval = {.seconds = kUsualSecondsBetweenSaves, .stretches = true};
  }
  return assignment;
}

const char* name_of(Precision precision) {
  if (precision == Precision::bf16) return "bf16";
  return precision == Precision::tf32 ? "tf32" : "fp32";
}

}  // namespace gpurun
