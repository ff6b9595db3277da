#pragma once

#include <algorithm>
#include <limits>

#include "trainer/backend/arithmetic/optimizers.h"
#include "trainer/program/objective_config.h"

namespace gpurun {

[[nodiscard]] inline math::OptimizerConstants constants_of(const OptimizerConfig& rule) {
  return {.momentum = static_cast<float>(rule.momentum),
          .weight_decay = static_cast<float>(rule.weight_decay),
          .beta1 = static_cast<float>(rule.beta1),
          .rest1 = static_cast<float>(1 - rule.beta1),
          .beta2 = static_cast<float>(rule.beta2),
          .rest2 = static_cast<float>(1 - rule.beta2),
          // A weight that never had a gradient must not be moved by 0 / 0.
          .eps = std::max(static_cast<float>(rule.eps), std::numeric_limits<float>::min()),
          .rate_scale = rule.rate_scale,
          .nesterov = rule.nesterov};
}

}  // namespace gpurun
