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

/// The same, by the rules of the earlier run that the job would take up, if there is one.
[[nodiscard]] TrainingSetup prepare_to_run(const Job& job, RunMode mode, Console& console,
                                           bool quiet = false);

}  // namespace gpurun
