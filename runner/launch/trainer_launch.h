#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runner/launch/process_spec.h"
#include "runner/plan/plan.h"

namespace gpurun {

/// Where things are on the host that starts the workers.
struct HostPaths {
  std::filesystem::path gpurun;   ///< This program.
  std::filesystem::path scratch;  ///< The agent's private folder, which goes when the run ends.

  [[nodiscard]] std::filesystem::path trainer() const {
    return gpurun.parent_path() / "gpurun-trainer";
  }
  [[nodiscard]] std::filesystem::path socket() const { return scratch / "agent"; }
  /// A link to `gpurun` without spaces in its path, which mpirun would cut it at.
  [[nodiscard]] std::filesystem::path relay() const { return scratch / "relay"; }
};

/// What one host's agent is to start.
struct HostLaunch {
  /// At once, on the first host only: the trainer itself if there is one, else their launcher.
  std::optional<ProcessSpec> first;
  /// The host's trainers. A rank wrapper asks the agent for each.
  std::vector<ProcessSpec> trainers;
  /// The surroundings of Open MPI's daemon, whose words come from mpirun through the agents.
  ProcessSpec daemon;
};

/// What the workers' commands depend on, beside the plan.
struct LaunchSetting {
  std::vector<HostPaths> sites;  ///< Those of the plan's hosts.
  std::vector<EnvVariable> env;  ///< The job's.
  std::string srun;              ///< Its path, if the plan uses it.
};

/// For each of the plan's hosts.
[[nodiscard]] std::vector<HostLaunch> launch_commands(const Plan& plan,
                                                      const LaunchSetting& setting);

/// What starts the plan's workers, as a message names it.
[[nodiscard]] std::string launcher_of(const Plan& plan);

/// What mpirun calls a host other than its own: its address, since a name may not resolve.
[[nodiscard]] std::string mpi_name(const PlannedHost& host);

/// For gpurun-trainer. oneDNN loads OpenMP, which under a site's OMP_PROC_BIND or OMP_PLACES would
/// pin the first thread to one core, and with it every thread that is started later.
[[nodiscard]] inline EnvVariable unbound_threads() { return {"OMP_PROC_BIND", "false"}; }

}  // namespace gpurun
