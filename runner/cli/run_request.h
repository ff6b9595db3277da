#pragma once

#include <string>
#include <string_view>

#include "runner/cli/commands.h"
#include "runner/job/job.h"

// What `gpurun run` and `gpurun submit` do alike.
namespace gpurun {

/// Follows the links in `model.weights`, since this very run may be about to move a `latest`.
void pin_weights(Job& job);

/// The job, with the command line's `--set` and `--output`.
[[nodiscard]] Job load_run(const RunArguments& arguments);

/// Throws, since `what` is for the built-in trainer and the job has a `command`.
[[noreturn]] void refuse_command(const Job& job, std::string_view what, std::string remedy);

}  // namespace gpurun
