#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "common/spec/data_spec.h"

namespace gpurun {

/// Whether a label with this probability is predicted.
[[nodiscard]] constexpr bool is_predicted(float probability) { return probability > 0.5F; }

/// Turns a row's outputs into the probabilities that `predict` writes. Scores go by the same
/// floats, so that they tie where the written ones do.
class Probabilities {
 public:
  explicit Probabilities(Task task) : task_(task) {}

  /// The result lasts until the next call.
  [[nodiscard]] std::span<const float> of(std::span<const float> outputs) {
    rounded_.clear();
    if (task_ == Task::multilabel) {
      for (const double output : outputs)
        rounded_.push_back(static_cast<float>(1 / (1 + std::exp(-output))));
      return rounded_;
    }
    const float peak = std::ranges::max(outputs);
    shares_.clear();
    double total = 0;
    for (const double output : outputs) total += shares_.emplace_back(std::exp(output - peak));
    for (const double share : shares_) rounded_.push_back(static_cast<float>(share / total));
    return rounded_;
  }

 private:
  Task task_;
  std::vector<double> shares_;
  std::vector<float> rounded_;
};

}  // namespace gpurun
