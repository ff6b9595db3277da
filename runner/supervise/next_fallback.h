#pragma once

#include <optional>

#include "runner/plan/plan.h"
#include "runner/supervise/attempt.h"

namespace gpurun {

/// What is left to plan with, after an attempt that failed before its first step: another way to
/// join the hosts, NCCL's next mode, or the GPUs but the one at fault. Nothing if another attempt
/// would fare no better. Each fallback gives something up, so they come to an end.
[[nodiscard]] std::optional<Hardware> next_fallback(Hardware hardware, const Plan& plan,
                                                    const AttemptResult& result);

}  // namespace gpurun
