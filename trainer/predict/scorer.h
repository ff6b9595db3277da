#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/protocol/events.h"
#include "trainer/data/dataset.h"
#include "trainer/predict/probabilities.h"
#include "trainer/predict/probability_scorer.h"
#include "trainer/program/objective_config.h"
#include "trainer/program/step_params.h"

namespace gpurun {

/// With more classes than this, scores have no confusion matrix: nobody could read it.
inline constexpr std::int64_t kMostConfusionClasses = 256;

/// Turns a model's outputs into scores, in double precision. Its arguments must outlive it.
class Scorer {
 public:
  /// Given the number of `rows` in all, a regression's scores have `comparisons`.
  Scorer(const TargetInfo& target, const Objective& objective, std::int64_t rows = 0);

  /// One that is only asked for the `loss`, and so keeps no probabilities.
  [[nodiscard]] static Scorer for_loss(const TargetInfo& target, const Objective& objective);

  /// Counts the rows of `records` from `first_row` on, whose outputs these are.
  void add(const Records& records, std::int64_t first_row, std::span<const float> outputs);
  /// Likewise from what `op::Score` has made of them.
  void add_scored(const Records& records, std::int64_t first_row, std::span<const float> scores);
  /// Of the rows that all `peers` have counted. Each of them makes one of these two calls, once.
  [[nodiscard]] Scores scores(const Peers& peers = {});
  [[nodiscard]] double loss(const Peers& peers);

 private:
  void add_class(RowScore score, std::size_t truth);
  void add_labels(std::span<const float> outputs, std::span<const float> truths);
  void add_numbers(std::span<const float> outputs, std::span<const float> truths);
  void compare(std::size_t row, std::span<const float> outputs, std::span<const float> truths);
  void list_comparisons(Scores& scores) const;
  void score_classes(Scores& scores) const;
  void score_numbers(Scores& scores) const;
  /// The place in `sums_` of one of an output's own sums; the confusion matrix follows the last's,
  /// or else the pairs that are compared.
  [[nodiscard]] static std::size_t at(std::size_t output, std::size_t sum);

  const TargetInfo& target_;
  const Objective& objective_;
  std::size_t outputs_;
  bool has_confusion_;
  std::size_t stride_;  ///< Between the rows that are compared.
  std::size_t compared_rows_;
  std::vector<double> sums_;
  Probabilities probabilities_;
  std::optional<ProbabilityScorer> probability_scorer_;
};

}  // namespace gpurun
