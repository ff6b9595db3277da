#pragma once

#include <string>
#include <vector>

#include "runner/devices/host.h"

namespace gpurun {

struct Topology {
  std::string cpu_name;
  std::vector<NumaNode> nodes;
};

/// The system's numbers of the hardware threads within this process's affinity mask.
[[nodiscard]] std::vector<int> allowed_cpus();
/// How many of them the cgroup's quota lets it keep busy. Any thread may ask.
[[nodiscard]] int usable_threads();

/// The CPUs within this process's affinity mask. Where the system hides its layout, as some
/// containers do, they count as one node of single-threaded cores. It changes the environment for
/// a moment, so call it while the process has one thread.
[[nodiscard]] Topology probe_topology();

}  // namespace gpurun
