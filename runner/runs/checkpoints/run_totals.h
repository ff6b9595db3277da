#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/protocol/events.h"
#include "runner/plan/plan.h"

namespace gpurun {

/// What all groups of workers of a run have done, less the steps that had to be done again.
struct RunTotals {
  /// A rank on one kind of device, whichever host that was in.
  struct Worker {
    std::int64_t rank = 0;
    std::string device;  ///< "cpu" or "gpu"
    std::string name;    ///< The device's; empty if a checkpoint of format 1 did not say.
    std::int64_t samples = 0;

    [[nodiscard]] bool is_in(const Plan& plan) const;
  };

  std::vector<Worker> workers;
  Timing seconds;
  std::int64_t timed_samples = 0;  ///< Those that `seconds` is of.

  /// With one more group, which has the plan's workers.
  [[nodiscard]] RunTotals plus(const Plan& plan, const std::vector<WorkDone>& work_done) const;
  [[nodiscard]] std::int64_t samples_of(const Plan& plan, std::size_t rank) const;
  [[nodiscard]] double samples_per_second() const;
};

/// The time of the commands that have worked on a run.
struct WallTime {
  double total = 0;
  double startup = 0;  ///< From each command to its first step.
};

[[nodiscard]] std::vector<WorkDone> work_done_in(const std::vector<TrainingOutcome>& outcomes);
/// The workers' times as one: the longest loop, and the mean of each part.
[[nodiscard]] Timing combine_timings(const std::vector<WorkDone>& work_done);

}  // namespace gpurun
