#pragma once

namespace gpurun::simulated_driver {

/// The argument of every kernel in specimens.cu.
struct Specimen {
  const float* x;
  float* y;
  unsigned count;
  float factor;
};

}  // namespace gpurun::simulated_driver
