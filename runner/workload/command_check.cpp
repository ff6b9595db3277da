#include "runner/workload/command_check.h"

#include <fmt/core.h>

#include <cstdlib>
#include <utility>

#include "common/core/units.h"
#include "runner/agent/command_messages.h"
#include "runner/launch/process_spec.h"
#include "runner/plan/fallbacks.h"
#include "runner/workload/survey.h"

namespace gpurun {
namespace {

constexpr std::int64_t kAmpleSharedMemory = std::int64_t{256} << 20;

Notice small_shared_memory(std::int64_t bytes) {
  return {.cause = "small_shared_memory",
          .message = fmt::format("/dev/shm has only {}, which data loaders and NCCL soon fill",
                                 format_bytes(bytes)),
          .remedy = "give a container --shm-size=8g or --ipc=host"};
}

/// Whoever has set `NCCL_P2P_DISABLE`, to either value, knows the links.
bool wants_link_test(const Job& job) {
  constexpr const char* kSwitch = "NCCL_P2P_DISABLE";
  const ResourcesSpec& resources = job.resources;
  return (resources.per_gpu || resources.workers > 1) && resources.gpus.count != 1 &&
         !job.env.contains(kSwitch) && std::getenv(kSwitch) == nullptr;
}

CommandChecked inspect(const Job& job, const Cluster::Member& member, CommandLaunch launch) {
  try {
    member.agent->send(CheckCommand{std::move(launch)});
    return member.agent->receive<CommandChecked>("looked for the program");
  } catch (const Error& error) {
    if (error.fault() != Fault::invalid_job) throw;
    Diagnosis problem = error.diagnoses().front();
    const bool in_file = !job.experiment.places.file.empty();
    problem.where = in_file ? job.experiment.places.of(problem.where) : "";
    if (member.is_remote()) problem.cause.insert(0, "on " + member.host.name + ", ");
    throw Error(problem);
  }
}

}  // namespace

SurveyRequest command_survey(const Job& job, bool is_first_start) {
  // The program brings its own libraries. Any NCCL shows whether the links work, which they will
  // still do at a restart.
  const bool links = is_first_start && wants_link_test(job);
  return {.only = job.resources.gpus.listed,
          .environment = forwarded_variables(job),
          .convolutions = false,
          .collectives = links,
          .links = links,
          .tf32 = false,
          .bf16 = false};
}

void survey_for_command(const Job& job, Cluster& cluster, Hardware& hardware) {
  if (job.resources.device != ResourcesSpec::Device::cpu) {
    cluster.request_survey(command_survey(job, true));
  }
  cluster.update(hardware);
}

CommandPlan check_command(const Job& job, Cluster& cluster, const Hardware& hardware,
                          WithoutGpus without_gpus) {
  CommandPlan plan = make_command_plan(job, hardware, without_gpus);
  const CommandContext context{.ranks = ranks_of_whole_job(plan), .inherited = own_environment()};
  HostNotices warnings(plan.names_hosts);
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    const Cluster::Member& member = cluster.member(plan.hosts[i].name);
    const bool by_ssh = member.address.way == HostAddress::Transport::ssh;
    CommandChecked found = inspect(job, member, command_launch(job, plan, i, by_ssh, context));
    plan.programs.push_back(std::move(found.program));
    if (found.shared_memory && *found.shared_memory < kAmpleSharedMemory) {
      warnings.add(member.host.name, small_shared_memory(*found.shared_memory));
    }
  }
  warnings.append_to(plan.warnings);
  return plan;
}

}  // namespace gpurun
