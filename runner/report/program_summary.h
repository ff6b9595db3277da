#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/launch/snapshot/git.h"
#include "runner/report/program_gpus.h"
#include "runner/supervise/program_supervisor.h"

// The plan and the state of a user's own program, as JSON.
namespace gpurun {

/// What has become of the program so far.
struct ProgramState {
  struct Worker {
    std::optional<int> pid;
    std::optional<int> exit_code;
  };
  std::optional<ProgramResult> ending;
  Seat seat;
  std::optional<GitState> git;    ///< Of its snapshot.
  std::map<int, Worker> workers;  ///< Of the latest attempt, by rank.
  ProgramGpus gpus;
  std::vector<Notice> warnings;  ///< Those that arose after the plan.
  std::int64_t restarts = 0;
  double startup_seconds = 0;
  double total_seconds = 0;
};

/// The content of `summary.json`.
[[nodiscard]] std::string program_summary_json(const Job& job, const CheckedPlan& plan,
                                               const ProgramState& state);
/// What `gpurun plan --json` prints.
[[nodiscard]] std::string program_plan_json(const Job& job, const CheckedPlan& plan);

}  // namespace gpurun
