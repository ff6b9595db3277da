#pragma once

#include <string>

#include "runner/plan/command_plan.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// The plan as the user reads it: data, layers, training, devices and notices. Warnings are left
/// to the caller.
[[nodiscard]] std::string describe_plan(const TrainingSetup& setup, const Plan& plan);

/// The part of it that comes before the devices.
[[nodiscard]] std::string describe_setup(const TrainingSetup& setup);

[[nodiscard]] std::string describe_command_plan(const Job& job, const CommandPlan& plan,
                                                const std::vector<Notice>& told = {});

/// All but those `told` before.
[[nodiscard]] std::string describe_notices(const std::vector<Notice>& notices,
                                           const std::vector<Notice>& told = {});

}  // namespace gpurun
