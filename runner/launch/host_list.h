#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/core/notice.h"
#include "runner/job/job.h"
#include "runner/launch/process_spec.h"

namespace gpurun {

/// One host that a job may use.
struct HostAddress {
  enum class Transport { local, ssh, srun };
  std::string name;  ///< As the job or Slurm has it; empty for a job that is just for this host.
  Transport way = Transport::local;
  std::optional<int> cpus;             ///< Slurm's share of it.
  std::optional<std::int64_t> memory;  ///< Likewise, in bytes.
  std::optional<int> gpus;             ///< Likewise, where its step must ask for them.
};

struct HostList {
  std::vector<HostAddress> hosts;  ///< At least one.
  std::string srun;                ///< Its path, within an allocation.
  std::vector<Notice> losses;
  std::vector<Notice> notices;
};

[[nodiscard]] inline HostList this_host_alone() { return {.hosts = {HostAddress{}}}; }

/// The Slurm allocation, or else `resources.hosts`, or else this host.
[[nodiscard]] HostList list_hosts_of(const Job& job);

/// Whether one step of srun can start the workers of all hosts. It asks srun.
[[nodiscard]] bool srun_can_launch(const HostList& list);

/// The command that starts an agent on a host of the list other than this one.
[[nodiscard]] ProcessSpec remote_agent_command(const Job& job, const HostList& list,
                                               const HostAddress& host);

}  // namespace gpurun
