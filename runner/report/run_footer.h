#pragma once

#include <filesystem>
#include <string>

#include "runner/plan/plan.h"
#include "runner/report/console.h"
#include "runner/report/summary.h"
#include "runner/runs/resume.h"
#include "runner/supervise/attempt.h"

// What the user reads at the end of a run.
namespace gpurun {

/// "loss 0.3124, accuracy 0.8571"
[[nodiscard]] std::string describe_scores(const Scores& scores);

/// How training ended, how fast it was and what held it back. `metric` is the job's.
[[nodiscard]] std::string describe_training_end(const Plan& plan, const RunState& state,
                                                std::string_view metric);

/// The scores, and the columns that matter.
[[nodiscard]] std::string describe_outcome(const TrainingOutcome& outcome);

/// The lines that name the model and the summary, and tell how to predict.
[[nodiscard]] std::string describe_files(const std::filesystem::path& folder);

/// The outcome, the rows that each device trained, and where the files are.
[[nodiscard]] std::string describe_results(const Plan& plan, const RunState& state,
                                           const std::filesystem::path& folder);

/// "failed in rank 2", or "was stopped by SIGTERM".
[[nodiscard]] std::string describe_failure(const AttemptResult& result);

/// A run that has been stopped or has failed.
struct Interruption {
  const AttemptResult& result;
  std::int64_t step = 0;             ///< The last that is known to be done.
  std::filesystem::path checkpoint;  ///< The newest on disk; empty for none.
  std::filesystem::path folder;
  std::string resume_command;
};

/// One line: what happened, where, the last good checkpoint, and what to do.
[[nodiscard]] std::string describe_interruption(const Interruption& run);

/// Tells of an earlier run that there is no point in taking up, and returns its exit code.
[[nodiscard]] int report_ended_run(const EarlierRun& run, Console& console);

/// The line that tells how to predict or generate with the model of a run.
[[nodiscard]] std::string describe_use_of_model(const std::filesystem::path& folder);

}  // namespace gpurun
