#pragma once

// Marks arithmetic that is written once for the CPU's loops and for GPU kernels. It must be
// inlined, so that it is vectorised with the instruction set of the loop that calls it.
#if defined(__CUDACC__) || defined(__CUDA__)
#define GPURUN_HOST_DEVICE __attribute__((host, device, always_inline)) inline
#else
#define GPURUN_HOST_DEVICE __attribute__((always_inline)) inline
#endif
