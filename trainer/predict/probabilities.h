#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

namespace gpurun {

/// Turns a row's outputs into the probabilities that `predict` writes. Scores go by the same
/// floats, so that they tie where the written ones do.
class Probabilities {
 public:
  /// The result lasts until the next call.
  [[nodiscard]] std::span<const float> of(std::span<const float> outputs) {
    const float peak = std::ranges::max(outputs);
    shares_.clear();
    double total = 0;
    for (const double output : outputs) total += shares_.emplace_back(std::exp(output - peak));
    rounded_.clear();
    for (const double share : shares_) rounded_.push_back(static_cast<float>(share / total));
    return rounded_;
  }

 private:
  std::vector<double> shares_;
  std::vector<float> rounded_;
};

}  // namespace gpurun
