#pragma once

namespace gpurun {

/// The values that change from one run of a program to the next. They are no part of the program,
/// so that a GPU can keep them in its memory and replay one recorded graph.
struct StepParams {
  unsigned long long seed = 0;
  unsigned step = 0;
  unsigned first_position = 0;  ///< Of this run's first row, in the global batch or the scores.
  float loss_scale = 1;  ///< 1 / the global batch's total weight (rows x outputs, or classes').
  float learning_rate = 0;
  float first_correction = 1;   ///< Adam: 1 / (1 - beta1^t)
  float second_correction = 1;  ///< Adam: 1 / sqrt(1 - beta2^t)
  float votes = 0;              ///< What this rank asks of all, such as to stop.
};

/// A step's sums over the rows and ranks. They are reduced along with the gradients.
struct StepTotals {
  float loss = 0;  ///< Scaled by `loss_scale`, so the sum is the batch's mean.
  float correct = 0;
  float votes = 0;
};

inline constexpr int kStepTotalsFloats = sizeof(StepTotals) / sizeof(float);

/// How a classifier did on one row.
struct RowScore {
  float loss;
  int predicted;  ///< The first class with the highest output.
};

}  // namespace gpurun
