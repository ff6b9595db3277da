#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "common/core/error.h"
#include "common/core/shared_library.h"

// The part of the CUDA driver API that gpurun uses. The files in this folder declare NVIDIA's
// interfaces themselves, so that one build serves hosts with any of the libraries or none. A test
// holds every declaration against NVIDIA's headers.
namespace gpurun::cuda {

using Address = unsigned long long;
using ContextHandle = struct OpaqueContext*;
using ModuleHandle = struct OpaqueModule*;
using FunctionHandle = struct OpaqueFunction*;
using StreamHandle = struct OpaqueStream*;
using EventHandle = struct OpaqueEvent*;
using GraphHandle = struct OpaqueGraph*;
using GraphExecHandle = struct OpaqueGraphExec*;
using Uuid = std::array<unsigned char, 16>;

// X(name, value): NVIDIA's name and its value.
#define GPURUN_DRIVER_CONSTANTS(X)                    \
  X(CUDA_SUCCESS, 0)                                  \
  X(CUDA_ERROR_OUT_OF_MEMORY, 2)                      \
  X(CUDA_ERROR_STUB_LIBRARY, 34)                      \
  X(CUDA_ERROR_DEVICE_UNAVAILABLE, 46)                \
  X(CUDA_ERROR_NO_DEVICE, 100)                        \
  X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                \
  X(CUDA_ERROR_ECC_UNCORRECTABLE, 214)                \
  X(CUDA_ERROR_INVALID_PTX, 218)                      \
  X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)           \
  X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)          \
  X(CUDA_ERROR_NOT_READY, 600)                        \
  X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                  \
  X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)                   \
  X(CUDA_ERROR_LAUNCH_FAILED, 719)                    \
  X(CUDA_ERROR_SYSTEM_NOT_READY, 802)                 \
  X(CUDA_ERROR_SYSTEM_DRIVER_MISMATCH, 803)           \
  X(CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE, 804)   \
  X(CUDA_ERROR_UNKNOWN, 999)                          \
  X(CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 13)               \
  X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)     \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, 20)             \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(CU_STREAM_NON_BLOCKING, 1)                        \
  X(CU_EVENT_DEFAULT, 0)                              \
  X(CU_EVENT_DISABLE_TIMING, 2)                       \
  X(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1)

#define GPURUN_DECLARE_CONSTANT(name, value) inline constexpr int k##name = value;
GPURUN_DRIVER_CONSTANTS(GPURUN_DECLARE_CONSTANT)

// Every driver since CUDA 8.0 has these.
#define GPURUN_DRIVER_FUNCTIONS(X)                                                              \
  X(cuInit, int, (unsigned))                                                                    \
  X(cuDriverGetVersion, int, (int*))                                                            \
  X(cuGetErrorName, int, (int, const char**))                                                   \
  X(cuDeviceGetCount, int, (int*))                                                              \
  X(cuDeviceGet, int, (int*, int))                                                              \
  X(cuDeviceGetName, int, (char*, int, int))                                                    \
  X(cuDeviceGetAttribute, int, (int*, int, int))                                                \
  X(cuDeviceGetPCIBusId, int, (char*, int, int))                                                \
  X(cuDeviceTotalMem_v2, int, (std::size_t*, int))                                              \
  X(cuDevicePrimaryCtxRetain, int, (ContextHandle*, int))                                       \
  X(cuCtxSetCurrent, int, (ContextHandle))                                                      \
  X(cuMemGetInfo_v2, int, (std::size_t*, std::size_t*))                                         \
  X(cuMemAlloc_v2, int, (Address*, std::size_t))                                                \
  X(cuMemFree_v2, int, (Address))                                                               \
  X(cuMemHostAlloc, int, (void**, std::size_t, unsigned))                                       \
  X(cuMemFreeHost, int, (void*))                                                                \
  X(cuMemcpyHtoDAsync_v2, int, (Address, const void*, std::size_t, StreamHandle))               \
  X(cuMemcpyDtoHAsync_v2, int, (void*, Address, std::size_t, StreamHandle))                     \
  X(cuMemsetD8Async, int, (Address, unsigned char, std::size_t, StreamHandle))                  \
  X(cuModuleLoadData, int, (ModuleHandle*, const void*))                                        \
  X(cuModuleGetFunction, int, (FunctionHandle*, ModuleHandle, const char*))                     \
  X(cuLaunchKernel, int,                                                                        \
    (FunctionHandle, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,      \
     StreamHandle, void**, void**))                                                             \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, (int*, FunctionHandle, int, std::size_t)) \
  X(cuStreamCreate, int, (StreamHandle*, unsigned))                                             \
  X(cuStreamDestroy_v2, int, (StreamHandle))                                                    \
  X(cuStreamWaitEvent, int, (StreamHandle, EventHandle, unsigned))                              \
  X(cuEventCreate, int, (EventHandle*, unsigned))                                               \
  X(cuEventDestroy_v2, int, (EventHandle))                                                      \
  X(cuEventRecord, int, (EventHandle, StreamHandle))                                            \
  X(cuEventQuery, int, (EventHandle))

// Every driver has this too, although newer headers give its name to a second version.
#define GPURUN_SUPERSEDED_DRIVER_FUNCTIONS(X) \
  X(cuEventElapsedTime, int, (float*, EventHandle, EventHandle))

// These are null on older drivers. Graphs need all of the last six, which came by CUDA 11.4.
#define GPURUN_NEWER_DRIVER_FUNCTIONS(X)                                                   \
  X(cuDeviceGetUuid, int, (Uuid*, int))                                                    \
  X(cuDeviceGetUuid_v2, int, (Uuid*, int))                                                 \
  X(cuStreamBeginCapture_v2, int, (StreamHandle, int))                                     \
  X(cuStreamEndCapture, int, (StreamHandle, GraphHandle*))                                 \
  X(cuGraphInstantiateWithFlags, int, (GraphExecHandle*, GraphHandle, unsigned long long)) \
  X(cuGraphLaunch, int, (GraphExecHandle, StreamHandle))                                   \
  X(cuGraphDestroy, int, (GraphHandle))                                                    \
  X(cuGraphExecDestroy, int, (GraphExecHandle))

struct Driver {
  GPURUN_DRIVER_FUNCTIONS(GPURUN_DECLARE_FUNCTION)
  GPURUN_SUPERSEDED_DRIVER_FUNCTIONS(GPURUN_DECLARE_FUNCTION)
  GPURUN_NEWER_DRIVER_FUNCTIONS(GPURUN_DECLARE_FUNCTION)
};

/// Opens the driver on first use, without initialising it: `libcuda.so.1` from the loader's path,
/// or from WSL2's folder. Throws an Error of `Fault::missing_resource` if there is none.
[[nodiscard]] const Driver& driver();

/// A call that the driver refused. Running out of memory is `Fault::missing_resource`; all else is
/// `Fault::device_fault`.
class DriverError : public Error {
 public:
  DriverError(int status, std::string_view action);

  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

/// `action` completes "the GPU could not ...".
inline void check(int status, std::string_view action) {
  if (status != kCUDA_SUCCESS) throw DriverError(status, action);
}

/// "it has run out of memory (CUDA error 2)"
[[nodiscard]] std::string explain(int status);

}  // namespace gpurun::cuda
