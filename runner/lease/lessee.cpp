#include "runner/lease/lessee.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "runner/devices/host.h"
#include "runner/launch/process_spec.h"
#include "runner/launch/process_tree.h"

namespace gpurun {
namespace {

/// They are found by descent, which a script that clears its environment does not hide.
std::vector<std::int64_t> enclosing_runs() {
  std::vector<std::int64_t> runs;
  for (const Claim& claim : read_claims()) {
    if (claim.kind == Claim::Kind::holds && claim.is_in_sight() && claim.pid > 0 &&
        descends_from(::getppid(), static_cast<pid_t>(claim.pid))) {
      runs.push_back(claim.run);
    }
  }
  return runs;
}

}  // namespace

bool is_in_slurm_job() { return !own_variable("SLURM_JOB_ID").empty(); }

Lessee new_lessee(const ResourcesSpec& resources) {
  std::string scope(own_variable("GPURUN_LEASE_SCOPE"));
  if (is_in_slurm_job()) scope += fmt::format("/slurm/{}", own_variable("SLURM_JOB_ID"));
  const std::int64_t ticket = microseconds_now();
  return {.scope = scope,
          .run = lease_hash(fmt::format("{} {}", host_name(), ::getpid()), ticket),
          .ticket = ticket,
          .runs_per_gpu = resources.runs_per_gpu,
          .pid = ::getpid(),
          .within = enclosing_runs()};
}

GpuCount gpus_wanted(const Job& job) {
  if (job.sweep) return {.most = GpuCount::kAll};
  const ResourcesSpec& resources = job.resources;
  const std::int64_t named = resources.gpus.count.value_or(std::ssize(resources.gpus.listed));
  GpuCount count =
      named > 0 ? GpuCount{named, named} : GpuCount{resources.workers.value_or(1), GpuCount::kAll};
  // A command's worker may drive several GPUs.
  if (resources.workers && !job.is_command()) count.most = std::min(count.most, *resources.workers);
  count.least = std::min(count.least, count.most);
  return count;
}

}  // namespace gpurun
