#include "trainer/data/prepare/strata.h"

#include <algorithm>
#include <optional>

#include "trainer/data/encoders/labels.h"
#include "trainer/data/sources/table/table_rows.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMostStrata = 1000;

}  // namespace

bool stratifies_numbers(const DataRequest& request) {
  const ValidationSpec& spec = request.spec.validation;
  return request.rules == PreprocessingRules::current && spec.folds > 0 &&
         spec.by == ValidationSpec::By::random;
}

std::vector<std::int32_t> strata_by_rank(std::span<const double> values, std::int64_t folds) {
  const std::int64_t rows = std::ssize(values);
  const std::int64_t size = folds * (rows / (folds * kMostStrata) + 1);
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::vector<double> starts;
  for (std::int64_t rank = size; rank < rows; rank += size) starts.push_back(sorted[rank]);
  std::vector<std::int32_t> strata;
  strata.reserve(values.size());
  for (const double value : values)
    strata.push_back(
        static_cast<std::int32_t>(std::ranges::upper_bound(starts, value) - starts.begin()));
  return strata;
}

bool stratifies_labels(const DataRequest& request) {
  const ValidationSpec& spec = request.spec.validation;
  return request.rules == PreprocessingRules::current && !spec.source.given() &&
         spec.fraction > 0 && (spec.folds > 0 || spec.by == ValidationSpec::By::random);
}

std::vector<std::int32_t> strata_by_rarest_label(const Table& table, std::int64_t rows,
                                                 TargetEncoder& targets) {
  const auto labels = static_cast<std::int32_t>(targets.info().outputs());
  std::vector<float> has(labels);
  std::vector<std::int64_t> counts(labels);
  std::vector<std::int32_t> lists;  // Each row's labels, and then `labels` as their end.
  for (TableRows row(table); rows > 0 && row.next();) {
    if (targets.is_missing(row)) continue;
    targets.encode(row, std::as_writable_bytes(std::span(has)));
    for (std::int32_t label = 0; label < labels; ++label) {
      if (has[label] > 0) ++counts[lists.emplace_back(label)];
    }
    lists.push_back(labels);
    --rows;
  }
  lists.insert(lists.end(), rows, labels);  // The file may have shrunk since its rows were counted.
  std::vector<std::int32_t> strata;
  std::int32_t rarest = labels;
  for (const std::int32_t label : lists) {
    if (label == labels) {
      strata.push_back(rarest);
      rarest = labels;
    } else if (rarest == labels || counts[label] < counts[rarest]) {
      rarest = label;
    }
  }
  return strata;
}

std::size_t positive_class(const TargetInfo& target, std::span<const std::int32_t> row_classes,
                           PreprocessingRules rules) {
  if (rules != PreprocessingRules::current || target.task != Task::classification ||
      target.classes.size() != 2) {
    return 1;
  }
  const std::optional<bool> first = parse_yes_or_no(target.classes.front());
  const std::optional<bool> second = parse_yes_or_no(target.classes.back());
  if (first && second && first != second) return *first ? 0 : 1;
  return 2 * std::ranges::count(row_classes, 0) < std::ssize(row_classes) ? 0 : 1;
}

}  // namespace gpurun
