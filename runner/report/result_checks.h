#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/notice.h"
#include "common/protocol/events.h"

// What the figures of a finished run say about it.
namespace gpurun {

/// A warning if the loss is not finite, or the model gives one answer to rows of several classes,
/// or does no better than always answering the largest class, or the mean. The run's `notices`
/// tell whether gpurun has left out columns, which is then the first thing to mend.
[[nodiscard]] std::optional<Notice> check_predictions(const Scores& scores,
                                                      const std::vector<Notice>& notices = {});

/// A warning if the model is all but perfect, and owes that to a few of many columns. There is none
/// if the data's `warnings` have told of a leak.
[[nodiscard]] std::optional<Notice> check_importance(const TrainingOutcome& outcome,
                                                     const std::vector<Notice>& warnings);

/// The warnings of both, for the test rows or else the validation rows.
[[nodiscard]] std::vector<Notice> check_outcome(const TrainingOutcome& outcome,
                                                const std::vector<Notice>& notices,
                                                const std::vector<Notice>& warnings);
/// Whether `check_outcome` gives warnings with this cause.
[[nodiscard]] bool is_of_outcome(std::string_view cause);

/// A warning if a worker took over a tenth more memory than was planned.
[[nodiscard]] std::optional<Notice> check_memory(std::int64_t planned_bytes,
                                                 std::int64_t peak_bytes);

}  // namespace gpurun
