#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/core/memory_savings.h"
#include "common/spec/experiment.h"

namespace gpurun {

/// How a worker uses its GPU; `CudaOptions` explains the members.
struct GpuRole {
  std::string uuid;
  std::string cublas;
  std::string cudnn;
  std::string nccl;
  std::int64_t workspace_bytes = 0;
  bool resident = true;
  bool graphs = true;
  bool autotune = true;
  bool urgent_sums = false;
};

/// One worker's part in the plan.
struct WorkerRole {
  double speed = 1;              ///< Batches are divided in proportion to this.
  std::int64_t micro_batch = 1;  ///< The most rows that it holds at once; at least 1.
  int threads = 1;
  std::vector<int> cpus;       ///< The CPUs that it binds itself to; empty to stay unbound.
  std::optional<GpuRole> gpu;  ///< Absent on the CPU.
};

/// When checkpoints are made. A member that is 0 does not apply.
struct CheckpointInterval {
  double seconds = 0;
  std::int64_t steps = 0;
  bool stretches = false;  ///< Beyond `seconds`, where saving would take too much of the run.
};

/// What the supervisor tells every worker.
struct Assignment {
  std::string experiment;  ///< `write_experiment` of the resolved one, with the plan's precision.
  KeyLocations places;     ///< So that a worker's errors point into the user's own file.
  std::filesystem::path starting_weights;  ///< Where this host has `model.weights`, if elsewhere.
  std::string description;                 ///< `ModelSpec::description`
  std::filesystem::path store;             ///< `Dataset::store`
  std::vector<WorkerRole> workers;         ///< By rank.
  MemorySavings savings;
  std::optional<std::int64_t> timeout_ms;  ///< `recovery.stall_timeout`
  CheckpointInterval checkpoint_interval;
  bool profile = false;
  /// If positive, the workers only measure their `StepTimes`, for about this long, and keep
  /// nothing.
  double trial_seconds = 0;
  std::string state;  ///< The checkpoint's `TrainingState`, as JSON; empty without one.
  bool has_best_weights = false;
};

}  // namespace gpurun
