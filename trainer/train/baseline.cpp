#include "trainer/train/baseline.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/protocol/metrics.h"
#include "trainer/program/ranking_limits.h"

namespace gpurun {
namespace {

/// What a class without training rows counts as, so that its loss is finite.
constexpr double kLeastRows = 0.5;

std::vector<float> trivial_outputs(const Dataset& data) {
  // A regression's targets are stored as distances from that mean.
  std::vector<float> outputs(static_cast<std::size_t>(data.target.outputs()));
  if (data.target.task == Task::regression) return outputs;
  std::vector<double> counts(outputs.size());
  for (const std::int32_t label : data.train.classes()) ++counts[label];
  const auto rows = static_cast<double>(data.train.rows);
  std::ranges::transform(counts, outputs.begin(), [&](double count) {
    return static_cast<float>(std::log(std::max(count, kLeastRows) / rows));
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
