#pragma once

#include <functional>
#include <vector>

#include "runner/job/job.h"
#include "runner/plan/hardware.h"
#include "runner/report/console.h"
#include "runner/supervise/cluster.h"
#include "runner/supervise/gpu_reservation.h"
#include "trainer/model/training_setup.h"

// The first contact with a job's hosts: what their GPUs are tested for, and their share of the
// data.
namespace gpurun {

/// For a `Cluster`.
[[nodiscard]] Cluster::LinePrinter line_printer(Console& console);

/// The test of the GPUs for the built-in trainer.
[[nodiscard]] SurveyRequest trainer_survey(const Job& job, bool convolutions,
                                           const Cluster& cluster);

/// Has the agents begin that test, and calls `prepare_here` meanwhile. It sets the switches of
/// `hardware` from the environment.
[[nodiscard]] TrainingSetup prepare_during_survey(
    const Job& job, Cluster& cluster, Hardware& hardware,
    const std::function<TrainingSetup()>& prepare_here);

/// What a plan is made from, beside the job.
struct PlanInputs {
  TrainingSetup setup;
  Hardware hardware;
};

/// The same, and then prepares the other hosts and waits for the survey.
[[nodiscard]] PlanInputs prepare_all_hosts(const Job& job, Cluster& cluster,
                                           const std::function<TrainingSetup()>& prepare_here);

/// The reservation for a job's hardware; `setup` is null for a `command`. All must outlive it.
[[nodiscard]] GpuReservation reservation_for(const Job& job, const TrainingSetup* setup,
                                             Cluster& cluster, Hardware& hardware);

/// The job's `env`, over this process's settings of NCCL, MPI and UCX, on which all ranks must
/// agree.
[[nodiscard]] std::vector<EnvVariable> forwarded_variables(const Job& job);

}  // namespace gpurun
