#include "trainer/predict/trivial_model.h"

#include <algorithm>
#include <cmath>

#include "common/protocol/metrics.h"
#include "trainer/data/label_counts.h"
#include "trainer/program/ranking_limits.h"

namespace gpurun {
namespace {

/// What a class without training rows or without weight counts as, so that its output is finite.
constexpr double kLeastRows = 0.5;
constexpr double kLeastWeight = 1e-20;

}  // namespace

std::vector<float> trivial_outputs(const Dataset& data, const Objective& fitted_to) {
  // A regression's targets are stored as distances from that mean.
  std::vector<float> outputs(static_cast<std::size_t>(data.target.outputs()));
  if (data.target.task == Task::regression) return outputs;
  const auto rows = static_cast<double>(data.train.rows);
  const std::vector<std::int64_t> counts = count_labels(data.train, data.target);
  const std::vector<float>& weights = fitted_to.class_weights;
  for (std::size_t c = 0; c < outputs.size(); ++c) {
    const double own =
        std::lerp(static_cast<double>(counts[c]), rows / static_cast<double>(counts.size()),
                  double{fitted_to.label_smoothing});
    const double weight = weights.empty() ? 1 : std::max<double>(weights[c], kLeastWeight);
    // A label's output is the logarithm of its odds.
    const double against = data.target.task == Task::multilabel ? rows - own : rows;
    outputs[c] = static_cast<float>(
        std::log(weight * std::max(own, kLeastRows) / std::max(against, kLeastRows)));
  }
  return outputs;
}

std::optional<Scores> score_trivial_model(
    const TargetInfo& target, const Objective& objective,
    const std::function<Scores(const Objective& fitted_to)>& score) {
  // With more classes, the host would take longer over this than the devices over a validation.
  if (target.task == Task::language_model || std::ssize(target.classes) > kMostRankedClasses)
    return std::nullopt;
  Scores scores = single_numbers(score({}));
  if (!objective.class_weights.empty() || objective.label_smoothing > 0)
    scores.loss = score(objective).loss;
  return scores;
}

}  // namespace gpurun
