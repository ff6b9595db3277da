#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/core/error.h"
#include "common/protocol/events.h"
#include "runner/plan/plan.h"
#include "runner/report/gpu_record.h"
#include "runner/runs/run_totals.h"
#include "trainer/model/training_setup.h"

// The JSON that scripts read.
namespace gpurun {

/// What has become of a plan so far.
struct RunState {
  enum class Status { running, finished, stopped, failed };
  Status status = Status::running;
  std::vector<std::optional<int>> pids;  ///< By rank.
  Progress progress;
  std::vector<Outcome> outcomes;  ///< By rank; empty unless the workers reached an orderly end.
  std::vector<Notice> fallbacks;  ///< Those that arose after the plan.
  std::vector<Notice> warnings;   ///< Likewise.
  GpuRecords gpus;
  std::optional<Diagnosis> error;
  std::int64_t restarts = 0;
  RunTotals earlier_groups;   ///< Up to the checkpoint that these workers began with.
  WallTime earlier_commands;  ///< That have worked on this run.
  WallTime command;

  [[nodiscard]] RunTotals totals(const Plan& plan) const {
    return earlier_groups.plus(plan, efforts_of(outcomes));
  }
  [[nodiscard]] WallTime wall_time() const {
    return {earlier_commands.total + command.total, earlier_commands.startup + command.startup};
  }
};

/// The content of `summary.json`.
[[nodiscard]] std::string summary_json(const TrainingSetup& setup, const Plan& plan,
                                       const RunState& state);
/// What `gpurun plan --json` prints.
[[nodiscard]] std::string plan_json(const TrainingSetup& setup, const Plan& plan);
/// What `gpurun evaluate --json` prints: the same as a summary's `test`.
[[nodiscard]] std::string scores_json(const Scores& scores);
/// The content of `sample.json`; empty unless the outcome has a regression's scores.
[[nodiscard]] std::string sample_json(const Outcome& outcome);
/// One line of `metrics.jsonl`, with its line end.
[[nodiscard]] std::string metrics_line(const Measurement& measurement);

}  // namespace gpurun
