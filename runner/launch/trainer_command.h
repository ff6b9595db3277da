#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "runner/devices/host.h"
#include "runner/launch/command.h"
#include "runner/plan/plan.h"

namespace gpurun {

/// Where things are on the host that starts the workers.
struct Site {
  std::filesystem::path gpurun;   ///< This program.
  std::filesystem::path scratch;  ///< The agent's private folder, which goes when the run ends.

  [[nodiscard]] std::filesystem::path trainer() const {
    return gpurun.parent_path() / "gpurun-trainer";
  }
  [[nodiscard]] std::filesystem::path socket() const { return scratch / "agent"; }
};

/// The command that starts the plan's workers: the trainer itself for one, mpirun for several.
/// `env` is the job's.
[[nodiscard]] Command trainer_command(const Plan& plan, const Host& host, const Site& site,
                                      const std::map<std::string, std::string>& env);

}  // namespace gpurun
