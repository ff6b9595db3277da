#include "trainer/train/baseline.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/protocol/metrics.h"
#include "trainer/data/label_counts.h"
#include "trainer/program/ranking_limits.h"

namespace gpurun {
namespace {

/// What a class without training rows counts as, so that its loss is finite.
constexpr double kLeastRows = 0.5;

std::vector<float> trivial_outputs(const Dataset& data) {
  // A regression's targets are stored as distances from that mean.
  std::vector<float> outputs(static_cast<std::size_t>(data.target.outputs()));
  if (data.target.task == Task::regression) return outputs;
  const auto at_least = [](std::int64_t rows) {
    return std::max(static_cast<double>(rows), kLeastRows);
  };
  std::ranges::transform(count_labels(data.train, data.target), outputs.begin(),
                         [&](std::int64_t rows) {
                           // A label's output is the logarithm of its odds.
                           const std::int64_t against =
                               data.train.rows - (data.target.task == Task::multilabel ? rows : 0);
                           return static_cast<float>(std::log(at_least(rows) / at_least(against)));
                         });
  return outputs;
}

}  // namespace

void add_baselines(const TrainingSetup& setup, Replica& replica, TrainingOutcome& outcome) {
  const Dataset& data = setup.dataset;
  // With more classes, the host would take longer over this than the devices over a validation.
  if (data.target.task == Task::language_model ||
      std::ssize(data.target.classes) > kMostRankedClasses) {
    return;
  }
  const std::vector<float> outputs = trivial_outputs(data);
  if (outcome.validation) {
    outcome.validation_baseline =
        single_numbers(replica.evaluate_constant(data.validation, outputs));
  }
  if (outcome.test)
    outcome.test_baseline = single_numbers(replica.evaluate_constant(data.test, outputs));
}

}  // namespace gpurun
