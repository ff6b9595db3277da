#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "common/protocol/events.h"

namespace gpurun {

/// A score beside the loss that is one number.
struct Metric {
  const char* key;  ///< In stored files, and in `train.metric`.
  std::optional<double> Scores::*value;
  bool rises;  ///< Higher is better.
};

inline constexpr auto kMetrics =
    std::to_array<Metric>({{"accuracy", &Scores::accuracy, true},
                           {"macro_f1", &Scores::macro_f1, true},
                           {"micro_f1", &Scores::micro_f1, true},
                           {"auc", &Scores::auc, true},
                           {"average_precision", &Scores::average_precision, true},
                           {"rmse", &Scores::rmse, false},
                           {"mae", &Scores::mae, false},
                           {"r2", &Scores::r2, true}});

/// Null for the loss.
[[nodiscard]] inline const Metric* find_metric(std::string_view key) {
  const auto* found = std::ranges::find(kMetrics, key, &Metric::key);
  return found == kMetrics.end() ? nullptr : found;
}

/// By the metric with that key. The loss settles a tie, and stands in where the rows give no value.
[[nodiscard]] inline bool is_better(const Scores& scores, const Scores& other,
                                    std::string_view key) {
  if (const Metric* metric = find_metric(key)) {
    const std::optional<double>& own = scores.*metric->value;
    const std::optional<double>& theirs = other.*metric->value;
    if (own && theirs && *own != *theirs) return (*own > *theirs) == metric->rises;
  }
  return scores.loss < other.loss;
}

/// The class that `average_precision` is of; empty if that is a mean, or the lists are gone.
[[nodiscard]] inline std::string_view positive_class_of(const Scores& scores) {
  const bool of_two = scores.per_class.size() == 2 && !scores.micro_f1 && scores.roc.size() == 1;
  return of_two ? std::string_view(scores.roc.front().name) : std::string_view();
}

/// Without the lists.
[[nodiscard]] inline Scores single_numbers(const Scores& scores) {
  Scores single{.rows = scores.rows, .loss = scores.loss, .tokens = scores.tokens};
  for (const Metric& metric : kMetrics) single.*metric.value = scores.*metric.value;
  return single;
}

}  // namespace gpurun
