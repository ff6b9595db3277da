#pragma once

#include <string>
#include <string_view>

#include "runner/cli/commands.h"
#include "runner/job/job.h"
#include "runner/runs/earlier_run.h"

// What `gpurun run` and `gpurun submit` do alike.
namespace gpurun {

/// The job, with the command line's `--set` and `--output`.
[[nodiscard]] Job load_run(const RunArguments& arguments);

/// Throws, since `what` is for the built-in trainer and the job has a `command`.
[[noreturn]] void refuse_command(const Job& job, std::string_view what, std::string remedy);

/// Tells of a run that there is no point in taking up, and returns its exit code.
[[nodiscard]] int recall(const EarlierRun& run, Console& console);

}  // namespace gpurun
