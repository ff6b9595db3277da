#pragma once

#include <string>

#include "runner/plan/plan.h"
#include "trainer/model/blueprint.h"

namespace gpurun {

/// The plan as the user reads it: data, layers, training, devices and notices. Warnings are left
/// to the caller.
[[nodiscard]] std::string describe_plan(const Blueprint& blueprint, const Plan& plan);

/// The line that says which devices are used, and why.
[[nodiscard]] std::string describe_devices(const Plan& plan);

}  // namespace gpurun
