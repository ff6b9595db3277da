#pragma once

#include <string>
#include <vector>
#include "runner/plan/command_plan.h"

// How a plan's devices are put to the user.
namespace gpurun {

/// The line that says which devices are used, then each fallback that it does not explain itself
/// and that is not among those `told` before.
[[nodiscard]] std::string describe_devices(const Plan& plan, const std::vector<Notice>& told = {});

[[nodiscard]] std::string describe_command_devices(const CommandPlan& plan,
                                                   const std::vector<Notice>& told = {});

/// That line alone, for a plan that uses so many `gpus`. `link` follows the number of workers.
[[nodiscard]] std::string describe_choice(const Plan& plan, std::int64_t gpus,
                                          std::string_view link = "");
/// Those fallbacks alone.
[[nodiscard]] std::string describe_fallbacks(const Plan& plan, const std::vector<Notice>& told);

/// The table of workers, and for GPUs the libraries and the precision.
[[nodiscard]] std::string describe_workers(const Plan& plan);

/// The table of the GPUs that a command sees, and the network.
[[nodiscard]] std::string describe_given_gpus(const CommandPlan& plan);

/// "GPU 2 (NVIDIA H100)", or the CPU's name; after its host's, if the plan names hosts.
[[nodiscard]] std::string device_of(const Plan& plan, const PlannedWorker& worker);

}  // namespace gpurun
