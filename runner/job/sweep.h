#pragma once

#include <string>
#include <vector>

#include "runner/job/job.h"

namespace gpurun {

/// One combination of a sweep's values.
struct SweepTrial {
  /// By key of the sweep, as YAML on one line; empty where the trial leaves the key as it is.
  std::vector<std::string> values;
  Job job;  ///< It has no sweep.
};

/// The `sweep` section. Its trials agree in `name`, `output`, `slurm` and the choice of devices.
struct Sweep {
  std::vector<std::string> keys;   ///< As `--set` takes them.
  std::vector<SweepTrial> trials;  ///< At least one. In a grid the last key changes fastest.
};

}  // namespace gpurun
