#include "runner/launch/host_list.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/subnet.h"
#include "common/core/units.h"
#include "runner/devices/host.h"
#include "runner/launch/executables.h"
#include "runner/launch/slurm.h"
#include "runner/launch/ssh.h"

namespace gpurun {
namespace {

using Transport = HostAddress::Transport;

/// Any other name for it works too, through ssh.
bool is_this_host(const std::string& name) {
  const std::string own = host_name();
  if (name == "localhost" || name == own || name == own.substr(0, own.find('.'))) return true;
  const std::optional<std::uint32_t> address = parse_address(name);
  return address && (name == "127.0.0.1" || std::ranges::count(probe_interfaces(), *address,
                                                               &NetworkInterface::address) > 0);
}

HostList allocated_hosts(const Job& job, const SlurmAllocation& allocation) {
  HostList list{.srun = find_program({"srun"}).value_or("")};
  for (const SlurmAllocation::Node& node : allocation.nodes) {
    const bool own = node.name == allocation.own_node;
    // A container often has Slurm's variables, but not its programs.
    if (!own && list.srun.empty()) continue;
    const bool direct =
        own && (!allocation.in_step || list.srun.empty() || !srun_steps_overlap(list.srun));
    list.hosts.push_back({node.name, direct ? Transport::local : Transport::srun, node.cpus,
                          node.memory, node.gpus});
  }
  if (list.hosts.empty()) list.hosts.emplace_back();
  if (list.hosts.size() < allocation.nodes.size()) {
    list.losses.push_back(
        {.cause = "srun_missing",
         .message = fmt::format("only this host trains, of the {} of Slurm job {}, since srun is "
                                "not in PATH",
                                pluralize(std::ssize(allocation.nodes), "node"), allocation.job_id),
         .remedy = "put Slurm's programs in PATH, or ask for one node"});
  }
  if (!job.resources.hosts.empty()) {
    list.notices.push_back(
        {.cause = "hosts_from_slurm",
         .message = fmt::format("the nodes of Slurm job {} take the place of resources.hosts",
                                allocation.job_id)});
  }
  return list;
}

}  // namespace

HostList list_hosts_of(const Job& job) {
  if (const std::optional<SlurmAllocation> allocation = current_allocation()) {
    return allocated_hosts(job, *allocation);
  }
  HostList list;
  for (const std::string& name : job.resources.hosts) {
    list.hosts.push_back({name, is_this_host(name) ? Transport::local : Transport::ssh});
  }
  // Checkpoints come from rank 0, so they need not cross the network if it is here.
  std::ranges::stable_partition(
      list.hosts, [](const HostAddress& host) { return host.way == Transport::local; });
  if (list.hosts.empty()) list.hosts.emplace_back();
  return list;
}

bool srun_can_launch(const HostList& list) {
  // A step on several nodes gets fewer GPUs than it asks for, or is refused. mpirun's workers run
  // within their agents' steps.
  const auto asks_for_gpus = [](const HostAddress& host) { return host.gpus.has_value(); };
  return !list.srun.empty() && std::ranges::none_of(list.hosts, asks_for_gpus) &&
         srun_has_pmix(list.srun) && srun_steps_overlap(list.srun);
}

ProcessSpec remote_agent_command(const Job& job, const HostList& list, const HostAddress& host) {
  if (host.way == Transport::ssh) return ssh_agent_command(host.name, this_program(), job.recovery);
  return srun_on(list.srun, host.name, host.cpus, host.gpus, {this_program().string(), "agent"});
}

}  // namespace gpurun
