#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "common/core/clocks.h"
#include "runner/plan/command_plan.h"
#include "runner/report/console.h"
#include "runner/report/output_redirects.h"
#include "runner/report/run_reporter.h"
#include "runner/runs/run_mode.h"
#include "runner/supervise/rendezvous/rendezvous.h"

namespace gpurun {

/// What torchrun's flags say beyond a job.
struct LaunchOptions {
  /// If there are other nodes, each with its own `gpurun launch`.
  std::optional<RendezvousOptions> rendezvous;
  std::string address;     ///< For `MASTER_ADDR` without those; empty for the loopback.
  int port = 0;            ///< For the first attempt, if it is free; 0 for any.
  CommandContext context;  ///< What the flags decide of it.
  OutputRedirects output;
  std::set<int> stop_signals;  ///< As in `CommandAttempt`.
  WithoutGpus without_gpus = WithoutGpus::one_worker;
  std::filesystem::path runs = "runs";
};

/// What the command line says beyond a job.
struct RunRequest {
  Stopwatch began;
  RunMode mode = RunMode::usual;
  Verbosity verbosity = Verbosity::normal;
  bool profile = false;
  /// As typed, less the options that choose the folder; empty if the run cannot be resumed by it.
  std::string invocation;
  /// With these, the job is for this host alone, even within a Slurm allocation.
  std::optional<LaunchOptions> launch;
  /// For a detached run. It is called once the job is checked, and the run can be found there.
  std::function<void(const std::filesystem::path& folder, bool goes_on)> detach;
  /// For a sweep's trial: GPUs that may stand in for those of `resources.gpus`, if those are taken.
  std::vector<std::string> other_gpus;
};

/// Runs a job that is no sweep, or takes up its earlier run. Returns the exit code.
[[nodiscard]] int run_job(Job job, const RunRequest& request, Console& console);

}  // namespace gpurun
