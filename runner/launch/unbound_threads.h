#pragma once

#include "runner/launch/command.h"

namespace gpurun {

/// For gpurun-trainer. oneDNN loads OpenMP, which under a site's OMP_PROC_BIND or OMP_PLACES would
/// pin the first thread to one core, and with it every thread that is started later.
[[nodiscard]] inline Variable unbound_threads() { return {"OMP_PROC_BIND", "false"}; }

}  // namespace gpurun
