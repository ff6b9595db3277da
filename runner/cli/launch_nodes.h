#pragma once

#include "runner/cli/launch_flags.h"
#include "runner/workload/program_run.h"

namespace gpurun {

/// Reads the flags about the nodes and their meeting into `options`: the job's id, and either its
/// `rendezvous` or its `address` and `port`.
void read_nodes(const LaunchWords& words, LaunchOptions& options);

}  // namespace gpurun
