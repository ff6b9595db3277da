// Rows are sorted by one column. If that also sorts their targets into runs, the column tells them.
#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "common/text/formatting.h"
#include "trainer/data/checks/check_input.h"

namespace gpurun {
namespace {

using Kind = StoredColumn::Kind;

/// Of what there is to explain, the most that a leak leaves over. A good input leaves far more: an
/// iris's petals leave 6% of its species.
constexpr double kClassesLeft = 0.02;
constexpr double kVarianceLeft = 0.002;
/// With fewer rows that differ from the commonest target, any column can fit by chance.
constexpr double kRowsForLeak = 20;
constexpr std::size_t kMostLeakTargets = 4;

/// A column's value, and the row's class or the rank of its target.
using Pair = std::pair<float, float>;
using Pairs = std::span<const Pair>;

/// The stretches of sorted pairs that have one value.
std::vector<Pairs> groups_of(Pairs pairs) {
  std::vector<Pairs> groups;
  for (std::size_t first = 0, end = 0; first < pairs.size(); first = end) {
    while (end < pairs.size() && pairs[end].first == pairs[first].first) ++end;
    groups.push_back(pairs.subspan(first, end - first));
  }
  return groups;
}

/// The commonest target of a group, and how many of its rows have another.
std::pair<float, double> majority_of(Pairs group) {
  float commonest = 0;
  std::size_t most = 0;
  for (std::size_t first = 0, end = 0; first < group.size(); first = end) {
    while (end < group.size() && group[end].second == group[first].second) ++end;
    if (end - first <= most) continue;
    most = end - first;
    commonest = group[first].second;
  }
  return {commonest, static_cast<double>(group.size() - most)};
}

/// The mean target of a group, and its rows' squared distances from the mean of the others.
std::pair<double, double> spread_of(Pairs group) {
  const auto rows = static_cast<double>(group.size());
  double mean = 0;
  for (const Pair& pair : group) mean += pair.second / rows;
  double squares = 0;
  for (const Pair& pair : group) squares += (pair.second - mean) * (pair.second - mean);
  return {mean, rows > 1 ? squares * rows / (rows - 1) : 0};
}

/// Whether the groups are bands of the target, as a price class is of the price.
bool are_bands(std::vector<Pairs> groups, std::size_t rows) {
  if (groups.size() < 3 || groups.size() * 10 > rows) return false;
  std::ranges::sort(groups, [](Pairs a, Pairs b) { return a.front().second < b.front().second; });
  return std::ranges::adjacent_find(groups, [](Pairs a, Pairs b) {
           return a.back().second >= b.front().second;
         }) == groups.end();
}

/// One target of the sampled rows.
class Target {
 public:
  Target(const RowSample& sample, bool classes, std::int64_t output)
      : classes_(classes), values_(sample.size()) {
    std::vector<Pair> pairs(sample.size());
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      const float value =
          classes ? static_cast<float>(sample.class_of(i)) : sample.target(i, output);
      pairs[i] = {value, static_cast<float>(i)};
    }
    std::ranges::sort(pairs);
    // Ranks make a logarithm as telling as a copy, and keep one huge value from deciding.
    std::vector<Pair> together;
    for (const Pairs group : groups_of(pairs)) {
      const std::size_t middle = together.size() + group.size() / 2;
      const auto rank = static_cast<float>(middle);
      for (const Pair& pair : group) values_[static_cast<std::size_t>(pair.second)] = rank;
      together.insert(together.end(), group.size(), {0, rank});
    }
    std::tie(commonest_, others_) = majority_of(together);
    squares_ = spread_of(together).second;
  }

  [[nodiscard]] bool follows_from(const RowSample& sample, const StoredColumn& column) const {
    if (others_ < kRowsForLeak) return false;
    const bool ordered = column.kind != Kind::category;
    std::vector<Pair> pairs(sample.size());
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      pairs[i] = {ordered ? sample.values<float>(i)[column.position]
                          : static_cast<float>(sample.values<std::int32_t>(i)[column.position]),
                  values_[i]};
    }
    std::ranges::sort(pairs);
    const std::vector<Pairs> groups = groups_of(pairs);
    if (groups.size() < 2) return false;
    if (classes_) return wrong_rows(groups, ordered) <= kClassesLeft * others_;
    return squares_left(groups, ordered) <= kVarianceLeft * squares_ ||
           are_bands(groups, pairs.size());
  }

 private:
  /// A value that only one row has explains nothing by itself, so its neighbours must.
  [[nodiscard]] double wrong_rows(const std::vector<Pairs>& groups, bool ordered) const {
    double wrong = 0;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      const float own = groups[i].front().second;
      const auto agrees = [&](std::size_t other) {
        return other < groups.size() && majority_of(groups[other]).first == own;
      };
      if (groups[i].size() > 1) {
        wrong += majority_of(groups[i]).second;
      } else if (ordered ? !agrees(i - 1) && !agrees(i + 1) : own != commonest_) {
        ++wrong;
      }
    }
    return wrong;
  }

  [[nodiscard]] double squares_left(const std::vector<Pairs>& groups, bool ordered) const {
    double left = 0;
    for (std::size_t i = 0; i < groups.size(); ++i) {
      if (groups[i].size() > 1) {
        left += spread_of(groups[i]).second;
      } else if (ordered) {
        const double step = groups[i].front().second - spread_of(groups[i > 0 ? i - 1 : 1]).first;
        left += step * step / 2;
      } else {
        left += squares_ / static_cast<double>(values_.size());
      }
    }
    return left;
  }

  bool classes_;
  std::vector<float> values_;
  float commonest_ = 0;
  double others_ = 0;  ///< Rows with another target.
  double squares_ = 0;
};

}  // namespace

void check_leaks(const CheckInput& input, std::vector<Notice>& warnings) {
  const Dataset& dataset = input.dataset;
  const std::vector<Feature>& features = input.preprocessing.features;
  // The only input is meant to tell the target.
  if ((features.empty() ? dataset.input.channels : std::ssize(features)) < 2) return;
  const bool classes = dataset.target.task == Task::classification;
  std::vector<Target> targets;
  while (targets.size() < std::min<std::size_t>(dataset.train.format.targets, kMostLeakTargets)) {
    targets.emplace_back(input.train, classes, std::ssize(targets));
  }
  std::vector<std::string> labels;
  for (const StoredColumn& column : input.columns) {
    if (column.kind == Kind::target || column.stride > 0) continue;
    const bool tells = std::ranges::any_of(
        targets, [&](const Target& target) { return target.follows_from(input.train, column); });
    if (tells && (labels.empty() || labels.back() != column.label())) {
      labels.push_back(column.label());
    }
  }
  if (labels.empty()) return;
  warnings.push_back(
      {"target_leak",
       fmt::format("{} {} the target away", list_names(labels, 4),
                   labels.size() == 1 ? "alone gives" : "each give"),
       fmt::format("if it is made from the target, or unknown when predicting, {}",
                   features.empty() ? "save the array without it" : "list it in `data.ignore`")});
}

}  // namespace gpurun
