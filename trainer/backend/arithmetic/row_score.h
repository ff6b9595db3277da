#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>

#include "trainer/program/step_params.h"

namespace gpurun::math {

/// One row of `op::Score`, on the host. `class_weights` may be null.
inline RowScore score_row(std::span<const float> outputs, std::size_t truth,
                          const float* class_weights, double smoothing) {
  const auto peak = std::ranges::max_element(outputs);
  double total = 0;
  for (const double output : outputs) total += std::exp(output - *peak);
  const double log_total = *peak + std::log(total);

  const auto loss_of = [&](std::size_t c) {
    return (class_weights != nullptr ? class_weights[c] : 1.0) * (log_total - outputs[c]);
  };
  double loss = (1 - smoothing) * loss_of(truth);
  for (std::size_t c = 0; smoothing > 0 && c < outputs.size(); ++c)
    loss += smoothing / static_cast<double>(outputs.size()) * loss_of(c);
  return {static_cast<float>(loss), static_cast<int>(peak - outputs.begin())};
}

}  // namespace gpurun::math
