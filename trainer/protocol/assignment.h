#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "trainer/spec/experiment.h"

namespace gpurun {

/// One worker's part in the plan.
struct WorkerRole {
  double speed = 1;              ///< Batches are divided in proportion to this.
  std::int64_t micro_batch = 1;  ///< The most rows that it holds at once; at least 1.
  int threads = 1;
  std::vector<int> cpus;  ///< The CPUs that it binds itself to; empty to stay unbound.
};

/// What the supervisor tells every worker.
struct Assignment {
  Experiment experiment;            ///< `Blueprint::experiment`
  std::filesystem::path store;      ///< `Dataset::store`
  std::vector<WorkerRole> workers;  ///< By rank.
};

}  // namespace gpurun
