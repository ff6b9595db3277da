#include "runner/runs/fold_scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace gpurun {

std::vector<std::string> fold_metrics(const SweepRecord& record) {
  std::vector<std::string> metrics;
  for (const TrialRecord& fold : record.trials) {
    for (const auto& [metric, value] : fold.scores) {
      if (std::ranges::count(metrics, metric) == 0) metrics.push_back(metric);
    }
  }
  return metrics;
}

std::vector<FoldScore> fold_scores(const SweepRecord& record) {
  std::vector<FoldScore> scores;
  if (record.count("finished") < std::ssize(record.trials)) return scores;
  for (const std::string& metric : fold_metrics(record)) {
    std::vector<double> values;
    for (const TrialRecord& fold : record.trials) {
      if (const std::optional<double> value = fold.score(metric)) values.push_back(*value);
    }
    const auto count = static_cast<double>(values.size());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    scores.push_back({metric, mean, std::sqrt(squares / std::max(count - 1, 1.0))});
  }
  return scores;
}

}  // namespace gpurun
