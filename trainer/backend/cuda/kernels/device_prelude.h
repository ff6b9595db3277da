#pragma once

// The kernels' dialect, for nvcc and clang. It is included before kernels.cu by the build, and any
// other compiler that gives these few names a meaning can build the same source:
//   GPURUN_KERNEL(name, Arguments)  starts the kernel `name`, whose one parameter is `a`
//   GPURUN_PACKED_KERNEL(name, Arguments, blocks)
//                                   likewise, with few enough registers for that many blocks to
//                                   share a multiprocessor
//   opaque(number)                  is that number, but hides how it came about, so that the
//                                   optimiser neither computes it anew nor takes it apart
//   __device__, __forceinline__, __shared__, __syncthreads(), threadIdx.x, blockIdx.x, gridDim.x
// There are no shuffles, atomics or library calls, since those differ between generations of GPU.
#if !defined(__CUDACC__)
// clang, without the CUDA toolkit's headers.
#include <__clang_cuda_builtin_vars.h>
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __forceinline__ __attribute__((always_inline)) inline
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#endif

__device__ __forceinline__ unsigned opaque(unsigned number) {
  asm volatile("" : "+r"(number));
  return number;
}
__device__ __forceinline__ unsigned long long opaque(unsigned long long number) {
  asm volatile("" : "+l"(number));
  return number;
}

#define GPURUN_KERNEL(name, Arguments) \
  extern "C" __global__ void __launch_bounds__(kThreads) name(const Arguments a)
#define GPURUN_PACKED_KERNEL(name, Arguments, blocks) \
  extern "C" __global__ void __launch_bounds__(kThreads, blocks) name(const Arguments a)
