#pragma once

// The kernels' dialect, for nvcc and clang. It is included before kernels.cu by the build, and any
// other compiler that gives these few names a meaning can build the same source:
//   GPURUN_KERNEL(name, Arguments)  starts the kernel `name`, whose one parameter is `a`
//   __device__, __shared__, __syncthreads(), threadIdx.x, blockIdx.x, gridDim.x
// There are no shuffles, atomics or library calls, since those differ between generations of GPU.
#if !defined(__CUDACC__)
// clang, without the CUDA toolkit's headers.
#include <__clang_cuda_builtin_vars.h>
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(threads) __attribute__((launch_bounds(threads)))
#endif

#define GPURUN_KERNEL(name, Arguments) \
  extern "C" __global__ void __launch_bounds__(kThreads) name(const Arguments a)
