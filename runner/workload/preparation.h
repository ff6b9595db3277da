#pragma once

#include <functional>
#include <vector>

#include "runner/job/job.h"
#include "runner/plan/hardware.h"
#include "runner/report/console.h"
#include "runner/runs/run_mode.h"
#include "runner/supervise/cluster.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// What a plan is made from, beside the job.
struct Preparation {
  TrainingSetup setup;
  Hardware hardware;
};

/// For a `Cluster`.
[[nodiscard]] Cluster::Teller teller_for(Console& console);

/// With all the threads that this process may use, but no more than the job asks for.
[[nodiscard]] PreparationContext preparation_context(const Job& job);

/// Prepares the data on this host's cores, and shows its progress unless `quiet`.
[[nodiscard]] TrainingSetup prepare_training_setup(const Job& job, Console& console,
                                                   bool quiet = false,
                                                   Rules rules = Rules::current);

/// The same, by the rules of the earlier run that the job would take up, if there is one.
[[nodiscard]] TrainingSetup prepare_to_run(const Job& job, RunMode mode, Console& console,
                                           bool quiet = false);

/// Prepares the data, with `prepare_here` and then on the other hosts, while the agents test the
/// GPUs that the job may use.
[[nodiscard]] Preparation prepare(const Job& job, Cluster& cluster,
                                  const std::function<TrainingSetup()>& prepare_here);

/// Has the agents test those GPUs once more.
void request_survey_again(const Job& job, const TrainingSetup& setup, Cluster& cluster);

/// The job's `env`, over this process's settings of NCCL, MPI and UCX, on which all ranks must
/// agree.
[[nodiscard]] std::vector<Variable> variables_of(const Job& job);

}  // namespace gpurun
