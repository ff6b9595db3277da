#pragma once

#include <string>
#include <vector>

#include "runner/job/job.h"
#include "runner/plan/program_plan.h"

// The plan of a user's own program, as the user reads it.
namespace gpurun {

/// The devices, and those fallbacks that have not been `told`.
[[nodiscard]] std::string describe_program_devices(const ProgramPlan& plan,
                                                   const std::vector<Notice>& told = {});
[[nodiscard]] std::string describe_program_plan(const Job& job, const CheckedPlan& plan,
                                                const std::vector<Notice>& told = {});

}  // namespace gpurun
