#pragma once

#include <optional>
#include <set>
#include <string>

#include "trainer/backend/cuda/algorithm_selector.h"
#include "trainer/backend/cuda/cublas.h"
#include "trainer/backend/cuda/cudnn.h"
#include "trainer/backend/cuda/feeder.h"
#include "trainer/backend/cuda/module.h"
#include "trainer/backend/cuda/reducer.h"

namespace gpurun::cuda {

/// All that a worker holds on its GPU, which its back end and its executables share. Members go in
/// reverse order, so each outlives those that use it.
struct Gpu {
  Gpu(Communicator& group, const CudaOptions& chosen);
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  ~Gpu();

  /// Tells the user of a step down, the first time for each `subject`.
  void fall_back(const std::string& subject, const Notice& notice);

  Communicator& communicator;
  CudaOptions options;
  std::set<std::string> reported;
  DeviceInfo device;
  Module module;
  Stream stream;
  Waiter waiter;
  MemoryMeter meter;
  DeviceMemory arena;
  DeviceMemory workspace;
  AlgorithmSelector selector;
  std::optional<Cublas> cublas;
  std::optional<Cudnn> cudnn;
  std::unique_ptr<Reducer> reducer;  ///< Null for a group of one.
  std::unique_ptr<Feeder> feeder;
};

}  // namespace gpurun::cuda
