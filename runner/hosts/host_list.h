#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runner/job/job.h"
#include "runner/launch/command.h"
#include "trainer/core/notice.h"

namespace gpurun {

/// One host that a job may use.
struct HostAddress {
  enum class Way { local, ssh, srun };
  std::string name;  ///< As the job or Slurm has it; empty for a job that is just for this host.
  Way way = Way::local;
  std::optional<int> cpus;             ///< Slurm's share of it.
  std::optional<std::int64_t> memory;  ///< Likewise, in bytes.
};

struct HostList {
  std::vector<HostAddress> hosts;  ///< At least one.
  std::string srun;                ///< Its path, within an allocation.
  std::vector<Notice> losses;
  std::vector<Notice> notices;
};

/// The Slurm allocation, or else `resources.hosts`, or else this host.
[[nodiscard]] HostList list_hosts_of(const Job& job);

/// The command that starts an agent on a host of the list other than this one.
[[nodiscard]] Command remote_agent_command(const Job& job, const HostList& list,
                                           const HostAddress& host);

}  // namespace gpurun
