#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include "runner/plan/program_plan.h"
#include "runner/report/console.h"
#include "runner/report/program_routes.h"
#include "runner/runs/run_mode.h"
#include "runner/supervise/rendezvous/rendezvous.h"

// Running a job with a `command`, from a job file or from `gpurun launch`.
namespace gpurun {

/// What torchrun's flags say beyond a job.
struct LaunchOptions {
  /// If there are other nodes, each with its own `gpurun launch`.
  std::optional<RendezvousOptions> rendezvous;
  std::string address;     ///< For `MASTER_ADDR` without those; empty for the loopback.
  int port = 0;            ///< For the first attempt, if it is free; 0 for any.
  ProgramSetting setting;  ///< What the flags decide of it.
  Routes routes;
  std::set<int> stop_signals;  ///< As in `ProgramAttempt`.
  WithoutGpus without_gpus = WithoutGpus::one_worker;
  std::filesystem::path runs = "runs";
};

struct ProgramRequest {
  RunMode mode = RunMode::usual;
  bool quiet = false;
  std::string command;  ///< As typed, less the options that choose the folder.
  /// With these, the job is for this host alone, even within a Slurm allocation.
  std::optional<LaunchOptions> launch;
};

/// Returns the exit code.
[[nodiscard]] int run_program(Job job, const ProgramRequest& request, Console& console);

}  // namespace gpurun
