#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trainer/core/notice.h"
#include "trainer/protocol/events.h"

// What the figures of a finished run say about it.
namespace gpurun {

struct Verdict {
  std::string bound_by;  ///< "compute", "input", "communication" or "overhead"
  std::string message;
};

/// The workers' times as one: the longest loop, and the mean of each part.
[[nodiscard]] Timing combine_timings(const std::vector<Outcome>& outcomes);

/// Names what took most of the time. `startup` is the seconds before the first step.
[[nodiscard]] Verdict judge_speed(const Timing& timing, double startup);

/// A warning if the loss is not finite, or the model gives one answer to rows of several classes,
/// or does no better than always answering the largest class, or the mean.
[[nodiscard]] std::optional<Notice> check_predictions(const Scores& scores);

/// A warning if a worker took over a tenth more memory than was planned.
[[nodiscard]] std::optional<Notice> check_memory(std::int64_t planned_bytes,
                                                 std::int64_t peak_bytes);

}  // namespace gpurun
