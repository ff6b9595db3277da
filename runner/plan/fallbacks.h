#pragma once

#include <string>
#include <vector>

#include "runner/plan/plan.h"

// What every kind of plan says, or refuses, when it takes less than the best devices.
namespace gpurun {

/// For `Plan::reason`.
[[nodiscard]] std::string reason_for_cpu(const Job& job, const Hardware& hardware);

/// For `resources.device: gpu`: throws unless the plan is `on_gpus` without any `steps` down.
void refuse_steps_down(const Job& job, const std::vector<Notice>& steps, bool on_gpus);

/// Puts what the hardware says of its hosts before the plan's own fallbacks and notices.
void tell_of_hosts(const Hardware& hardware, Plan& plan);

[[nodiscard]] Notice host_without_gpu();

}  // namespace gpurun
