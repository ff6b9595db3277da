#pragma once

#include <optional>
#include <vector>

#include "common/core/model_enums.h"
#include "trainer/program/augmentation.h"

namespace gpurun {

/// An optimiser's constants, with `torch.optim`'s meanings.
struct OptimizerConfig {
  OptimizerKind kind = OptimizerKind::adam;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
  double beta1 = 0.9;
  double beta2 = 0.999;  ///< For rmsprop, its `alpha`.
  double eps = 1e-8;
  float rate_scale = 1;  ///< Multiplies `StepParams::learning_rate`.

  /// Whether it keeps a running mean of the gradients, and of their squares.
  [[nodiscard]] bool has_first_moment() const {
    return kind == OptimizerKind::adam || kind == OptimizerKind::adamw || momentum != 0;
  }
  [[nodiscard]] constexpr bool has_second_moment() const { return kind != OptimizerKind::sgd; }
};

/// What training minimises, and how.
struct Objective {
  LossKind loss = LossKind::cross_entropy;
  std::vector<float> class_weights;  ///< By class; empty if all weigh the same.
  float label_smoothing = 0;
  std::optional<float> clip_norm;
  OptimizerConfig rule;
  Augmentation augmentation;
};

}  // namespace gpurun
