#pragma once

#include <string>

#include "trainer/backend/cuda/options.h"

namespace gpurun::conformance {

/// The first GPU, real or simulated, with the libraries that gpurun would try first on it.
struct GpuUnderTest {
  std::string obstacle;  ///< Why there is none.
  int capability = 0;
  /// Any step down that the back end takes fails the running test.
  CudaOptions options;

  /// Why its libraries cannot be tested; empty if they can.
  [[nodiscard]] std::string library_obstacle() const {
    if (!obstacle.empty()) return obstacle;
    return options.cublas.empty() || options.cudnn.empty() ? "this GPU has no cuBLASLt or no cuDNN"
                                                           : "";
  }
};

[[nodiscard]] const GpuUnderTest& gpu_under_test();

}  // namespace gpurun::conformance
