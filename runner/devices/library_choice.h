#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/devices/probe_results.h"

// Which copies of the libraries suit which GPUs. Pure functions.
namespace gpurun {

/// No release for CUDA 12 or 13 has code for less.
inline constexpr int kLeastLibraryCapability = 50;

/// "cuBLASLt" for "cublas".
[[nodiscard]] std::string library_title(const std::string& library);

/// The major version of CUDA whose libraries this host prefers: that which the driver runs
/// and which gives the GPUs the most libraries; of two equals, that found first. 0 if none does.
[[nodiscard]] int chosen_cuda(const ProbeResults& probed);

/// The major version for one GPU's worker: the host's, unless that gives this GPU nothing and
/// another does. The host's NCCL does not suit such a GPU, so no process mixes two versions.
[[nodiscard]] int cuda_for(const GpuTest& test, const ProbeResults& probed);

/// Why a copy is not tried on a GPU beside libraries for CUDA `major`, as in "is for CUDA 13, which
/// needs driver 580". The libraries load on cards that they have no code for, and fail only later.
[[nodiscard]] std::optional<std::string> unsuitability(const LibraryCopy& copy, int capability,
                                                       int major, const ProbeResults& probed);

/// The first copy that suits the tested GPU and has not failed on it, or null.
[[nodiscard]] const LibraryCopy* next_copy(const std::string& library, const GpuTest& test,
                                           const ProbeResults& probed);

/// The first copy of NCCL that suits all of these GPUs, or null.
[[nodiscard]] const LibraryCopy* common_nccl(const std::vector<const GpuTest*>& tests,
                                             const ProbeResults& probed);

}  // namespace gpurun
