#pragma once

#include <filesystem>
#include <string>

#include "runner/job/job.h"
#include "runner/report/console.h"

// A job's `notify`. Both do nothing for a job without one.
namespace gpurun {

/// Throws if it could not be started, which is better said now than after the run.
void check_notify(const Job& job);

/// What it is told.
struct EndedRun {
  std::filesystem::path folder;
  std::string status;
  int exit_code = 0;
  std::string mirror;  ///< As `Mirror::status` gives it.
};

/// A failure is only a warning.
void notify(const Job& job, const EndedRun& run, Console& console);

}  // namespace gpurun
