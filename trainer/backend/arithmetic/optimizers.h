#pragma once

#include "common/core/model_enums.h"
#include "trainer/backend/arithmetic/elementary.h"
#include "trainer/program/step_params.h"

namespace gpurun::math {

/// An `OptimizerConfig` in single precision. The complements are taken before rounding: in floats,
/// 1 - 0.999 is wrong in its fifth digit.
struct OptimizerConstants {
  float momentum, weight_decay, beta1, rest1, beta2, rest2, eps, rate_scale;
  bool nesterov;
};

/// One value of a model, with the optimiser's state for it. An absent moment is 0.
struct WeightAndMoments {
  float weight, first, second;
};

GPURUN_HOST_DEVICE float clip_factor(float clip_norm, double squared_norm) {
  const auto factor = static_cast<float>(clip_norm / (__builtin_sqrt(squared_norm) + 1e-6));
  return factor > 1.0F ? 1.0F : factor;
}

GPURUN_HOST_DEVICE WeightAndMoments update(OptimizerKind kind, const OptimizerConstants& rule,
                                           const StepParams& params, WeightAndMoments state,
                                           float gradient) {
  const float rate = params.learning_rate * rule.rate_scale;
  if (kind == OptimizerKind::adamw) {
    state.weight -= rate * rule.weight_decay * state.weight;
  } else {
    gradient += rule.weight_decay * state.weight;
  }
  if (kind == OptimizerKind::sgd) {
    state.first = rule.momentum * state.first + gradient;
    state.weight -= rate * (rule.nesterov ? gradient + rule.momentum * state.first : state.first);
    return state;
  }
  state.second = rule.beta2 * state.second + rule.rest2 * gradient * gradient;
  if (kind == OptimizerKind::rmsprop) {
    state.first = rule.momentum * state.first + gradient / (sqrt(state.second) + rule.eps);
    state.weight -= rate * state.first;
    return state;
  }
  state.first = rule.beta1 * state.first + rule.rest1 * gradient;
  state.weight -= rate * params.first_correction * state.first /
                  (sqrt(state.second) * params.second_correction + rule.eps);
  return state;
}

}  // namespace gpurun::math
