#pragma once

#include <optional>

#include "runner/plan/plan.h"
#include "runner/supervise/supervisor.h"

namespace gpurun {

/// What is left to plan with, after an attempt that failed before its first step: another way to
/// join the hosts, NCCL's next rung, or the GPUs but the one at fault. Nothing if another attempt
/// would fare no better. Each retreat gives something up, so they come to an end.
[[nodiscard]] std::optional<Hardware> next_fallback(Hardware hardware, const Plan& plan,
                                                    const AttemptResult& ending);

/// The ending's failure, with the host and GPU of the worker at fault named beside its rank.
[[nodiscard]] std::vector<Diagnosis> name_devices(const Plan& plan, const AttemptResult& ending);

}  // namespace gpurun
