#pragma once

#include "runner/job/job.h"
#include "runner/report/console.h"
#include "runner/runs/run_mode.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// With all the threads that this process may use, but no more than the job asks for.
[[nodiscard]] PreparationContext preparation_context(const Job& job);

/// Prepares the data on this host's cores, and shows its progress unless `quiet`.
[[nodiscard]] TrainingSetup prepare_training_setup(
    const Job& job, Console& console, bool quiet = false,
    PreprocessingRules rules = PreprocessingRules::current);

/// Gives the job what the run had, where the job leaves that open and would now get something else,
/// since the run must be able to go on: the commit of a branch on the hub, the dense layers that
/// were once a table's default, or the early stopping that an ensemble had under `epochs: auto`.
bool pin_as_in(const std::filesystem::path& run, Job& job);
void say_that_the_model_stays(const Job& job, Console& console);

/// Prepares the data by the rules, and with the model, of the earlier run that the job would take
/// up, if there is one.
[[nodiscard]] TrainingSetup prepare_to_run(const Job& job, RunMode mode, Console& console,
                                           bool quiet = false);

}  // namespace gpurun
