#pragma once

#include <vector>

namespace gpurun::cuda {

/// The kernels, as one compiler built them.
struct KernelImage {
  const char* description;  ///< "CUDA 13.0 machine code"
  const void* bytes;
  int least_capability;  ///< 75 for compute capability 7.5.
  int least_driver;      ///< As `driver_version` gives it.
};

/// What this build holds, best first. Empty if it was built without nvcc and without clang. With
/// `GPURUN_CUDA_KERNELS=ptx` it is only the portable PTX, as in a build without nvcc.
[[nodiscard]] std::vector<KernelImage> kernel_images();

}  // namespace gpurun::cuda
