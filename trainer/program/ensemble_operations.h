#pragma once

#include <cstdint>

#include "trainer/program/averaging.h"
#include "trainer/program/tensor.h"

// The device operations of an ensemble for tables. What operations.h says of all operations holds
// for these too, but only the result of `Bins` and the gradients may be bfloat16.
namespace gpurun::op {

/// x [rows, width] starts with `numbers` columns that have `bins` bins each.
struct BinnedInputs {
  std::int64_t rows = 0, width = 0, numbers = 0, bins = 0;
  TensorId x;
  TensorId knots;  ///< [3, numbers, bins]: the arguments of `math::ramp`. Absent without bins.
  TensorId gates;  ///< [width]

  [[nodiscard]] std::int64_t features() const { return width + numbers * bins; }
};

/// y [rows, features] = x, with its numbers through `math::soft_clip`; and then each number's
/// ramps. All that comes from one column of x is multiplied by that column's gate.
struct Bins {
  BinnedInputs inputs;
  TensorId y;
};
/// `dgates` also gets each gate's sign times `penalty`, `rows` and `StepParams::loss_scale`. Over
/// all parts of a batch, that adds up to the gradient of an L1 penalty.
struct BinsBackward {
  BinnedInputs inputs;
  float penalty = 0;
  bool accumulate = false;
  TensorId dy, dgates;
};

/// y [rows, outputs] from x [rows, members, outputs], as `math::average_row` says.
struct Average {
  Averaging kind = Averaging::plain;
  std::int64_t rows = 0, members = 0, outputs = 0;
  float mean = 0;
  TensorId x, y;
};

/// dx = `math::deviance_slope` times `StepParams::loss_scale`.
struct DevianceGradient {
  float mean = 0;
  TensorId x, targets, dx;
};

/// Moves `average` towards `weights`, by the `math::averaging_rate` of `StepParams::step`.
struct UpdateAverage {
  TensorId weights, average;
};

}  // namespace gpurun::op
