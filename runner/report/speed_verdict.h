#pragma once

#include <string>
#include <vector>

#include "common/protocol/events.h"
#include "runner/plan/plan.h"

// Where a finished run's time went.
namespace gpurun {

struct Verdict {
  /// Parts of the training loop's time on the busiest worker, for which the others wait. They add
  /// up to 1, or are all 0.
  struct Shares {
    double input = 0;
    double compute = 0;
    double communication = 0;
    double overhead = 0;  ///< What a step costs however few rows it has.
  };

  std::string bound_by;  ///< "compute", "input", "communication", "overhead" or "checkpoint"
  std::string message;
  Shares shares;
  double flops_per_second = 0;  ///< Of all workers.
  std::string advice;           ///< The one change most likely to help.
  double gain = 0;              ///< How many times as fast that should be; 0 if unknown.
};

/// `startup` is the seconds before the first step.
[[nodiscard]] Verdict judge_speed(const Plan& plan, const std::vector<TrainingOutcome>& outcomes,
                                  double startup);

/// The verdict's lines on the screen.
[[nodiscard]] std::string describe_verdict(const Verdict& verdict);

}  // namespace gpurun
