#pragma once

#include <vector>

#include "runner/devices/gpu_survey.h"
#include "runner/devices/topology.h"

namespace gpurun {

/// Which CPUs a worker gets, by the names of torchrun's --numa-binding.
enum class NumaBinding {
  node,         ///< Those of its GPU's NUMA node.
  socket,       ///< Those of that node's socket.
  exclusive,    ///< Its share of the node's cores, among the workers of that node.
  core_complex  ///< Those under one of the node's outermost caches, which the workers take in turn.
};

/// The CPUs of each of a host's workers, among its `places`. A worker whose GPU is near none of
/// them, or that has no GPU, has them all for its node.
[[nodiscard]] std::vector<std::vector<int>> bind_workers(NumaBinding binding,
                                                         const std::vector<Gpu>& gpus, int workers,
                                                         const std::vector<CpuPlace>& places);

}  // namespace gpurun
