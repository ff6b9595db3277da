#pragma once

#include <string>

#include "runner/plan/host_notices.h"
#include "runner/plan/plan.h"

// What every kind of plan says, or refuses, when it takes less than the best devices.
namespace gpurun {

/// For `Plan::reason`.
[[nodiscard]] std::string reason_for_cpu(const Job& job, const Offer& offer);

/// For `resources.device: gpu`: throws unless the plan is `on_gpus` and has no fallback.
void refuse_steps_down(const Job& job, const HostNotices& fallbacks, bool on_gpus);

[[nodiscard]] Notice host_without_gpu();

}  // namespace gpurun
