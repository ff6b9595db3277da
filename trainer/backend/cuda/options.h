#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "common/core/notice.h"
#include "trainer/backend/cuda/tiling.h"

namespace gpurun {

/// How one worker uses its GPU.
struct CudaOptions {
  std::string uuid;  ///< `cuda::DeviceInfo::uuid`

  // Each is a path, or a name for the loader; empty to do without. All ranks have NCCL,
  // or none.
  std::string cublas;
  std::string cudnn;
  std::string nccl;

  bool tf32 = false;
  bool deterministic = true;
  bool graphs = true;  ///< The same on all ranks.
  /// Time a library's algorithms for the operations of `Program::hot` programs, and take the
  /// fastest.
  bool autotune = false;
  /// A folder in which the winners are kept for later runs; empty for none.
  std::filesystem::path algorithm_cache;
  /// Give `AllReduce::urgent` sums a communicator of their own. The same on all ranks.
  bool urgent_sums = false;
  bool resident = true;  ///< Keep the records on the GPU, instead of streaming each batch.
  /// The fallback kernels' tile, where they have it, in place of the one that seems fastest.
  std::optional<cuda::Tile> tile;
  /// The scratch memory of the libraries and kernels; at least `kLeastGpuWorkspace`.
  std::int64_t workspace_bytes = std::int64_t{32} << 20;
  /// How long a wait for the GPU, or NCCL's start, may take.
  std::chrono::milliseconds timeout = std::chrono::seconds(60);
  /// Hears of each step down that the back end takes by itself, once per cause and library.
  std::function<void(const Notice&)> fell_back;
  /// Hears how each product is done, and why the libraries refuse what they do.
  std::function<void(const std::string&)> log;
  /// Hears that NCCL is about to start, so that a crash or hang from then on can be put down to it.
  std::function<void()> starting_nccl;
};

}  // namespace gpurun
