#pragma once

#include <array>
#include <cstddef>
#include <string>

#include "trainer/backend/cuda/api/driver.h"

// The part of NCCL 2 that gpurun uses.
namespace gpurun::cuda {

using NcclHandle = struct OpaqueNccl*;
using NcclId = std::array<char, 128>;

#define GPURUN_NCCL_CONSTANTS(X) \
  X(ncclSuccess, 0)              \
  X(ncclInProgress, 7)           \
  X(ncclSum, 0)                  \
  X(ncclFloat32, 7)              \
  X(ncclFloat64, 8)              \
  X(ncclBfloat16, 9)
GPURUN_NCCL_CONSTANTS(GPURUN_DECLARE_CONSTANT)

#define GPURUN_NCCL_FUNCTIONS(X)                                                                   \
  X(ncclGetVersion, int, (int*))                                                                   \
  X(ncclGetErrorString, const char*, (int))                                                        \
  X(ncclGetUniqueId, int, (NcclId*))                                                               \
  X(ncclCommInitRank, int, (NcclHandle*, int, NcclId, int))                                        \
  X(ncclCommGetAsyncError, int, (NcclHandle, int*))                                                \
  X(ncclCommDestroy, int, (NcclHandle))                                                            \
  X(ncclReduceScatter, int, (const void*, void*, std::size_t, int, int, NcclHandle, StreamHandle)) \
  X(ncclAllGather, int, (const void*, void*, std::size_t, int, NcclHandle, StreamHandle))          \
  X(ncclAllReduce, int, (const void*, void*, std::size_t, int, int, NcclHandle, StreamHandle))

// Null before NCCL 2.13.
#define GPURUN_NEWER_NCCL_FUNCTIONS(X) X(ncclGetLastError, const char*, (NcclHandle))

struct NcclApi {
  explicit NcclApi(const std::string& path) {
    const SharedLibrary library(path);
    NcclApi& table = *this;
    GPURUN_NCCL_FUNCTIONS(GPURUN_REQUIRE_FUNCTION)
    GPURUN_NEWER_NCCL_FUNCTIONS(GPURUN_FIND_FUNCTION)
  }

  GPURUN_NCCL_FUNCTIONS(GPURUN_DECLARE_FUNCTION)
  GPURUN_NEWER_NCCL_FUNCTIONS(GPURUN_DECLARE_FUNCTION)
};

}  // namespace gpurun::cuda
