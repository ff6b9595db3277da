#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "trainer/data/dataset.h"
#include "trainer/predict/ranking.h"

namespace gpurun {

/// The scores that go by probabilities and not by answers: AUC, average precision, ROC curves and
/// calibration. `target` must outlive it.
class ProbabilityScorer {
 public:
  explicit ProbabilityScorer(const TargetInfo& target);

  /// A row of the class `truth`.
  void add(std::span<const float> probabilities, std::size_t truth);
  /// A row that has the labels whose `truths` are 1.
  void add(std::span<const float> probabilities, std::span<const float> truths);
  /// Adds them to `scores`, which are of all the `peers`' rows and have their `per_class`.
  void complete(Scores& scores, const Peers& peers);

 private:
  static constexpr std::size_t kBins = 10;
  enum BinSum : std::size_t { kAnswers, kProbability, kTrueAnswers, kBinSums };

  /// Counts a row, and says whether its probabilities are still kept.
  [[nodiscard]] bool has_room();
  void calibrate(float probability, bool is_true);
  void rank(Scores& scores, const Peers& peers) const;

  const TargetInfo& target_;
  bool binary_;  ///< Then the scores are those of the positive class.
  std::int64_t rows_ = 0;
  Ranking ranking_;
  std::array<double, kBins * kBinSums> bins_{};
};

}  // namespace gpurun
