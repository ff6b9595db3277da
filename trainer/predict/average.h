#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "trainer/predict/stored_model.h"

namespace gpurun {

/// The models of a weights file: one, or the members of an average. Those predict the same targets,
/// each from its own preprocessing.
[[nodiscard]] std::vector<StoredModel> open_models(const SafetensorsFile& file);

/// Turns a model's outputs into those that mean the same for another.
void restate(std::span<float> values, const TargetInfo& from, const TargetInfo& to);

/// The mean of several models' predictions for the same rows: of their probabilities, or of their
/// numbers in the targets' own units.
class OutputAverage {
 public:
  /// The result is the outputs by which a model of `target` would predict that mean. `target` must
  /// outlive this.
  explicit OutputAverage(const TargetInfo& target) : target_(target) {}

  void add(std::span<const float> outputs, const TargetInfo& own);
  [[nodiscard]] std::vector<float> outputs() const;

 private:
  const TargetInfo& target_;
  std::vector<double> sums_;     ///< Of probabilities, their logarithms.
  std::vector<double> against_;  ///< Likewise, for labels: that they are absent.
  std::size_t count_ = 0;
};

}  // namespace gpurun
