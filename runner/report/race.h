#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/plan/plan.h"
#include "trainer/core/error.h"

// What timing a job on several choices of devices has shown.
namespace gpurun {

struct Contender {
  Plan plan;
  double step_seconds = 0;  ///< 0 if it failed.
  std::optional<Diagnosis> failure;
};

/// Contenders come from the least hardware to the most, and more must be clearly faster to win.
/// Nothing if all have failed.
[[nodiscard]] std::optional<std::size_t> winner_of(const std::vector<Contender>& contenders);

/// What `gpurun bench` prints.
[[nodiscard]] std::string describe_race(const Blueprint& blueprint, const ResourcesSpec& asked,
                                        const std::vector<Contender>& contenders);
[[nodiscard]] std::string race_json(const Blueprint& blueprint, const ResourcesSpec& asked,
                                    const std::vector<Contender>& contenders);

/// For the plan of a job with `device: fastest`.
[[nodiscard]] Notice describe_choice_by_race(const Blueprint& blueprint,
                                             const std::vector<Contender>& contenders);
[[nodiscard]] Notice describe_failed_trial(const Diagnosis& failure);

}  // namespace gpurun
