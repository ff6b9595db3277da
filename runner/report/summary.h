#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/events.h"
#include "runner/launch/command_launch.h"
#include "runner/launch/snapshot/git.h"
#include "runner/report/gpu_usage.h"
#include "runner/runs/checkpoints/run_totals.h"
#include "runner/supervise/attempt.h"
#include "trainer/model/training_setup.h"

// The JSON that scripts read.
namespace gpurun {

/// What has become of a run so far.
struct RunState {
  bool ended = false;
  AttemptResult result;           ///< Once it has.
  std::map<int, int> pids;        ///< Of the latest attempt, by rank.
  std::vector<Notice> fallbacks;  ///< Those that arose after the plan.
  std::vector<Notice> warnings;   ///< Likewise.
  GpuUsages gpus;
  std::int64_t restarts = 0;
  std::string waiting_for;  ///< Empty unless it waits for GPUs.
  double waited = 0;        ///< In seconds, which no other time counts.
  WallTime time;            ///< Of this gpurun.
  WallTime earlier_time;    ///< Of those that have worked on the run before.

  // Of the built-in trainer.
  Progress progress;
  RunTotals earlier_groups;  ///< Up to the checkpoint that these workers began with.

  // Of a `command`.
  NodeRanks ranks;
  std::map<int, int> exit_codes;  ///< As `pids`.
  std::optional<GitState> git;    ///< Of its snapshot.

  [[nodiscard]] RunTotals totals(const Plan& plan) const {
    return earlier_groups.plus(plan, work_done_in(result.outcomes));
  }
  [[nodiscard]] WallTime wall_time() const {
    return {earlier_time.total + time.total, earlier_time.startup + time.startup};
  }
};

/// The content of `summary.json`.
[[nodiscard]] std::string summary_json(const TrainingSetup& setup, const Plan& plan,
                                       const RunState& state);
[[nodiscard]] std::string command_summary_json(const Job& job, const CommandPlan& plan,
                                               const RunState& state);

/// For a run that has not yet had its devices, so that the plan in `summary` is only a forecast:
/// the `earlier` summary of its folder with the new status, or if there is none, one without
/// devices.
[[nodiscard]] std::string summary_before_start(const std::string& summary,
                                               const std::string& earlier);

/// What `gpurun plan --json` prints.
[[nodiscard]] std::string plan_json(const TrainingSetup& setup, const Plan& plan);
[[nodiscard]] std::string command_plan_json(const Job& job, const CommandPlan& plan);

/// What `gpurun evaluate --json` prints: the same as a summary's `test`.
[[nodiscard]] std::string scores_json(const Scores& scores);
/// A summary's scores, with their baselines and the columns' importance.
[[nodiscard]] std::string outcome_json(const TrainingOutcome& outcome);
/// The content of `sample.json`; empty unless the outcome has scores that can be drawn.
[[nodiscard]] std::string sample_json(const TrainingOutcome& outcome);
/// The same file for a language model, with the outcome's answers as text.
[[nodiscard]] std::string answers_json(const TrainingSetup& setup, const TrainingOutcome& outcome);
/// One line of `metrics.jsonl`, with its line end.
[[nodiscard]] std::string metrics_line(const MetricsRecord& measurement);

}  // namespace gpurun
