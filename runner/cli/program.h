#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "runner/cli/commands.h"
#include "runner/report/program_summary.h"
#include "runner/supervise/cluster.h"
#include "runner/supervise/meeting.h"

// Running a job with a `command`, from a job file or from `gpurun launch`.
namespace gpurun {

/// What torchrun's flags say beyond a job.
struct LaunchOptions {
  /// If there are other nodes, each with its own `gpurun launch`.
  std::optional<Rendezvous> rendezvous;
  std::string address;  ///< For `MASTER_ADDR` without those; empty for the loopback.
  int port = 0;         ///< For the first attempt, if it is free; 0 for any.
  std::string run_id;
  std::string role = "default";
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

/// Has the agents test the GPUs, and brings the offer up to date.
void survey_for_program(const Job& job, Cluster& cluster, Offer& offer);

/// Plans, and has each host look for the program. Throws if one cannot start it.
[[nodiscard]] CheckedPlan check_program(const Job& job, Cluster& cluster, const Offer& offer,
                                        WithoutGpus without_gpus = WithoutGpus::one_worker);

/// Returns the exit code.
[[nodiscard]] int run_program(Job job, const ProgramRequest& request, Console& console);

}  // namespace gpurun
