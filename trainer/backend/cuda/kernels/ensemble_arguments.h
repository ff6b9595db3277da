#pragma once

#include "trainer/backend/cuda/kernels/arguments.h"
#include "trainer/program/averaging.h"

// The kernels that only an ensemble for tables needs.
namespace gpurun::kernel {

struct BinnedInputs {
  const float* x;
  const float* knots;
  const float* gates;
  unsigned rows, width, numbers, bins, features;
};

struct Bins {
  static constexpr const char* kKernel = "bins";
  BinnedInputs inputs;
  Reals y;
};

/// A block adds up each gate's gradient.
struct BinsBackward {
  static constexpr const char* kKernel = "bins_backward";
  const Feed* feed;
  BinnedInputs inputs;
  Reals dy;
  float* dgates;
  float penalty;
  bool accumulate;
};

/// A thread takes a row.
struct Average {
  static constexpr const char* kKernel = "average_members";
  const float* x;
  float* y;
  unsigned rows, members, outputs;
  float mean;
  Averaging kind;
};

struct DevianceGradient {
  static constexpr const char* kKernel = "deviance_gradient";
  const Feed* feed;
  const float* x;
  const float* targets;
  Reals dx;
  unsigned count;
  float mean;
};

/// Vector.
struct UpdateAverage {
  static constexpr const char* kKernel = "update_average";
  const Feed* feed;
  const float* weights;
  float* average;
  Wide count;
};

}  // namespace gpurun::kernel
