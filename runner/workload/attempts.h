#pragma once

#include <optional>

#include "runner/plan/plan.h"
#include "runner/report/run_reporter.h"
#include "runner/runs/checkpoint_writer.h"
#include "runner/runs/run_record.h"
#include "runner/supervise/cluster.h"
#include "runner/supervise/supervisor.h"

namespace gpurun {

/// What all attempts of one command share.
struct RunContext {
  const Job& job;
  const TrainingSetup& setup;
  const RunRecord& record;
  const SignalQueue& signals;
  OpenFolder folder;
  CheckpointWriter& checkpoints;
  RunReporter& reporter;
  bool profile = false;
};

/// From the checkpoint, if there is one.
[[nodiscard]] Plan plan_attempt(const Job& job, const TrainingSetup& setup,
                                const Hardware& hardware,
                                const std::optional<StoredCheckpoint>& checkpoint);

/// Starts groups of workers, each with agents of its own and from the newest checkpoint, until one
/// comes to an end that another would not mend. The cluster's agents, `plan` and `checkpoint` are
/// the first's.
[[nodiscard]] AttemptResult make_attempts(const RunContext& run, Cluster& cluster,
                                          Hardware hardware, Plan plan,
                                          std::optional<StoredCheckpoint> checkpoint);

}  // namespace gpurun
