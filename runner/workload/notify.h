#pragma once

#include <filesystem>
#include <string>

#include "runner/job/job.h"
#include "runner/report/console.h"

// A job's `notify`. Both do nothing for a job without one.
namespace gpurun {

/// Throws if it could not be started, which is better said now than after the run.
void check_notify(const Job& job);

/// Runs it for the run that has ended in `folder`. A failure is only a warning.
void notify(const Job& job, const std::filesystem::path& folder, const std::string& status,
            int exit_code, Console& console);

}  // namespace gpurun
