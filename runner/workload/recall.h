#pragma once

#include "runner/report/console.h"
#include "runner/runs/earlier_run.h"

namespace gpurun {

/// Tells of a run that there is no point in taking up, and returns its exit code.
[[nodiscard]] int recall(const EarlierRun& run, Console& console);

}  // namespace gpurun
