#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/cli/commands.h"
#include "runner/job/job.h"
#include "runner/sweep/sweep_folder.h"
#include "runner/workload/run_job.h"

// The commands, for a job that has a sweep or folds.
namespace gpurun {

struct SweepPreparation {
  CheckedSweep sweep;
  PreprocessingRules rules = PreprocessingRules::current;
  std::vector<Notice> warnings;
  std::int64_t bytes_each = 0;                ///< The most memory that one trial takes on the CPU.
  std::map<std::string, Task> guessed_tasks;  ///< By target.
  // If the trials are folds:
  std::optional<TrainingSetup> first_fold;
  std::vector<Dataset> fold_data;  ///< Each one's, as it was when the job began.
};

/// Checks every trial against its data, which is thereby prepared once for all. Throws one `Error`
/// that lists the problems of all. The rules are those of the sweep that the job would take up.
[[nodiscard]] SweepPreparation check_trials(const Job& job, RunMode mode, Console& console,
                                            bool quiet = false);

/// Throws if `job.output` can neither hold a new sweep nor be taken up.
void check_sweep_output(const Job& job, RunMode mode);

[[nodiscard]] int run_sweep(const Job& job, const RunArguments& arguments,
                            const RunRequest& request, Console& console);
[[nodiscard]] int plan_sweep(const Job& job, bool json, Console& console);

}  // namespace gpurun
