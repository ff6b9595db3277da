#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "common/protocol/events.h"
#include "runner/plan/plan.h"

// What `--profile` writes.
namespace gpurun {

/// One rank's operations, the costliest first; no more than `most` of them.
[[nodiscard]] std::string profile_table(const std::vector<Span>& spans,
                                        std::size_t most = SIZE_MAX);
/// The table of each rank.
[[nodiscard]] std::string profile_text(const Plan& plan,
                                       const std::vector<TrainingOutcome>& outcomes);
/// In Chrome's trace event format, with a process for each rank.
[[nodiscard]] std::string profile_trace(const Plan& plan,
                                        const std::vector<TrainingOutcome>& outcomes);

}  // namespace gpurun
