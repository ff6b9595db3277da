#include "runner/launch/trainer_launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "common/core/subnet.h"
#include "common/protocol/agent_socket.h"
#include "common/text/formatting.h"
#include "runner/devices/mig.h"
#include "runner/launch/nccl_settings.h"
#include "runner/launch/slurm.h"

namespace gpurun {
namespace {

using Variables = std::vector<EnvVariable>;
using Words = std::vector<std::string>;

EnvVariable tuning(std::string name, std::string value) {
  return {.name = std::move(name), .value = std::move(value), .is_default = true};
}

template <typename T>
void append(std::vector<T>& all, const std::vector<T>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

/// Open MPI 4 and 5 each pass over the names that only the other knows. So both get all of them,
/// here and below, and nothing has to tell which of the two a wrapper script hides.
Variables mpi_variables(const Plan& plan, const PlannedHost& host, const HostPaths& site) {
  Variables variables = {
      // A killed rank leaves its files behind, so they go where the agent removes them.
      {"OMPI_MCA_btl_vader_backing_directory", site.scratch.string()},
      {"OMPI_MCA_btl_sm_backing_directory", site.scratch.string()},
      tuning("OMPI_MCA_shmem", "mmap"),  // Its search for another leaves a file if it is killed.
      // Naming the transport saves a search for networks, which triples the time to start.
      // Open MPI 5 takes "vader" as another name for "sm".
      tuning("OMPI_MCA_pml", "ob1"),
      tuning("OMPI_MCA_btl", "self,vader,tcp"),
      tuning("OMPI_MCA_btl_tcp_if_include", host.interface.name),
      tuning("HWLOC_PLUGINS_PATH", "/nonexistent"),
      // Containers forbid the call that copies between processes.
      tuning("OMPI_MCA_btl_vader_single_copy_mechanism", "none"),
      tuning("OMPI_MCA_smsc", "^cma"),
      // Yielding costs nothing on a free core, and on a shared one spinning is many times slower.
      tuning("OMPI_MCA_mpi_yield_when_idle", "1"),
  };
  // The other stores are files that the client shares with Slurm's PMIx, which may be another
  // release.
  if (plan.srun) variables.push_back(tuning("PMIX_MCA_gds", "hash"));
  return variables;
}

Variables gpu_variables(const Plan& plan, const PlannedHost& host, int rank) {
  Variables variables;
  const std::vector<Gpu> gpus = plan.gpus(host.name);
  // Every rank sees all of the job's GPUs, since NCCL needs its peers, and none of the others,
  // which may be faulty. The oldest drivers know no UUIDs. Without a mask, a rank still finds its
  // own.
  if (!gpus.empty() && std::ssize(gpus) < host.visible_gpus && gpus[0].has_uuid() &&
      !mixes_cards_and_instances(gpus)) {
    variables.push_back({"CUDA_VISIBLE_DEVICES", joined(gpus, ",", &Gpu::uuid)});
  }
  if (!plan.uses_nccl()) return variables;
  if (std::ranges::count(plan.fallbacks, "small_shared_memory", &Notice::cause) > 0) {
    variables.push_back(tuning("NCCL_SHM_DISABLE", "1"));
  }
  append(variables, nccl_settings(plan.all_reduce, host.interface.name));
  const std::optional<GpuRole>& role = plan.workers.front().role.gpu;
  if (role && role->urgent_sums) variables.push_back(tuning("NCCL_LAUNCH_ORDER_IMPLICIT", "1"));
  // NCCL refuses two ranks on one card, unless it takes them for different hosts.
  if (std::ssize(gpus) < host.workers || !siblings_among(gpus).empty()) {
    variables.push_back({"NCCL_HOSTID", "rank" + std::to_string(rank)});
  }
  return variables;
}

ProcessSpec trainer_of(const Plan& plan, const PlannedHost& host, const HostPaths& site, int rank,
                       const Variables& env) {
  ProcessSpec command{.words = {site.trainer().string()}, .environment = env, .rank = rank};
  append(command.environment, {{kAgentSocketVariable, site.socket().string()},
                               {kRankVariable, std::to_string(rank)},
                               unbound_threads()});
  append(command.environment, gpu_variables(plan, host, rank));
  drop_nccl_address(command);
  if (plan.hosts.size() > 1) append(command.environment, mpi_variables(plan, host, site));
  return command;
}

/// For mpirun and its daemons. They must not see an allocation, or they would bypass the agents.
ProcessSpec open_mpi_environment(const HostPaths& site, const Variables& env) {
  ProcessSpec command{.environment = env, .unset = {"SLURM*", "PBS_*", "LSB_*", "PE_HOSTFILE"}};
  append(command.environment, {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                               {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                               // A killed mpirun leaves its files behind.
                               {"TMPDIR", site.scratch.string()},
                               // It crashes for a user with no home, as a container's may be.
                               tuning("HOME", site.scratch.string()),
                               {kAgentSocketVariable, site.socket().string()},
                               tuning("OMPI_MCA_shmem", "mmap"),
                               tuning("HWLOC_PLUGINS_PATH", "/nonexistent")});
  return command;
}

/// mpirun reaches the other hosts through gpurun's agents, in place of ssh. So the hosts need no
/// keys for each other, and everything on a host ends with its agent.
Variables run_time_variables(const Plan& plan, const HostPaths& site) {
  std::set<std::string> subnets;
  for (const PlannedHost& host : plan.hosts) {
    // Open MPI takes a prefix of 32 to match every address.
    subnets.insert(Subnet{host.interface.address, std::min(host.interface.prefix, 31)}.text());
  }
  Variables variables = {
      tuning("OMPI_MCA_oob_tcp_if_include", joined(subnets, ",")),
      tuning("PRTE_MCA_prte_if_include", joined(subnets, ",")),
      // Stopping has its own channel, so mpirun's pause before it kills is only a delay.
      {"OMPI_MCA_odls_base_sigkill_timeout", "0"}};
  for (const std::string plm : {"OMPI_MCA_plm_rsh_", "PRTE_MCA_plm_ssh_"}) {
    // A daemon checks that it has the program too, hence `env`.
    append(variables, {{plm + "agent", "env " + site.relay().string() + " agent"},
                       {plm + "args", "--relay"},  // The user's own are for ssh.
                       {plm + "no_tree_spawn", "1"}});
  }
  return variables;
}

/// Tells the rank wrappers of a host its first rank and its agent. Under srun, each gets all
/// hosts'.
std::string wrapper_argument(const PlannedHost& host, const HostPaths& site) {
  return fmt::format("{}={}", host.first_rank, site.socket().string());
}

ProcessSpec mpirun_command(const Plan& plan, const LaunchSetting& setting) {
  ProcessSpec command = open_mpi_environment(setting.sites.front(), setting.env);
  append(command.environment, run_time_variables(plan, setting.sites.front()));
  // mpirun's own binding gives a rank one core, whatever the affinity mask says. A daemon that
  // detaches fails in silence.
  command.words = {plan.hosts.front().mpirun.string(), "--oversubscribe", "--bind-to", "none",
                   "--leave-session-attached"};
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    const PlannedHost& host = plan.hosts[i];
    const HostPaths& site = setting.sites[i];
    if (i > 0) command.words.emplace_back(":");
    const std::string count = std::to_string(host.workers);
    append(command.words,
           {"--host", (i == 0 ? "localhost" : mpi_name(host)) + ':' + count, "--wdir", "/", "-n",
            count, site.gpurun.string(), "agent", "--keep-rank", wrapper_argument(host, site)});
  }
  return command;
}

ProcessSpec local_wrapper_command(const Plan& plan, const HostPaths& site) {
  return {
      .words = {site.gpurun.string(), "agent", "--keep-all", std::to_string(plan.workers.size())},
      .environment = {{kAgentSocketVariable, site.socket().string()}}};
}

ProcessSpec srun_command(const Plan& plan, const LaunchSetting& setting) {
  Words wrapper = {setting.sites.front().gpurun.string(), "agent", "--keep-rank"};
  for (std::size_t i = 0; i < plan.hosts.size(); ++i) {
    wrapper.push_back(wrapper_argument(plan.hosts[i], setting.sites[i]));
  }
  return srun_ranks(setting.srun, plan.hosts, wrapper);
}

}  // namespace

std::vector<HostLaunch> launch_commands(const Plan& plan, const LaunchSetting& setting) {
  std::vector<HostLaunch> launches(plan.hosts.size());
  for (std::size_t i = 0; i < launches.size(); ++i) {
    const PlannedHost& host = plan.hosts[i];
    const HostPaths& site = setting.sites.at(i);
    for (int rank = host.first_rank; rank < host.first_rank + host.workers; ++rank) {
      launches[i].trainers.push_back(trainer_of(plan, host, site, rank, setting.env));
    }
    if (i > 0) launches[i].daemon = open_mpi_environment(site, setting.env);
  }
  HostLaunch& first = launches.front();
  if (plan.workers.size() == 1) {
    first.first = std::move(first.trainers.front());
    first.trainers.clear();
  } else if (plan.hosts.size() == 1) {
    first.first = local_wrapper_command(plan, setting.sites.front());
  } else {
    first.first = plan.srun ? srun_command(plan, setting) : mpirun_command(plan, setting);
  }
  return launches;
}

std::string launcher_of(const Plan& plan) {
  if (plan.hosts.size() == 1) return "the workers' keeper";
  return plan.srun ? "srun" : "mpirun";
}

std::string mpi_name(const PlannedHost& host) { return format_address(host.interface.address); }

}  // namespace gpurun
