#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "common/core/random.h"
#include "common/core/units.h"
#include "trainer/data/refuse.h"
#include "trainer/data/split.h"

namespace gpurun {
namespace {

/// The sets of rows that must each be in one fold.
struct RowGroups {
  struct Range {
    std::uint32_t first = 0;
    std::uint32_t size = 0;
  };
  std::vector<std::uint32_t> rows;
  std::vector<Range> ranges;  ///< Of `rows`, in the order of their first rows.

  [[nodiscard]] std::span<const std::uint32_t> operator[](std::size_t group) const {
    return std::span(rows).subspan(ranges[group].first, ranges[group].size);
  }
};

/// Rows with one key are a group, unless they are more than `most`. Without keys none are.
RowGroups group_rows(std::int64_t count, std::span<const std::uint64_t> keys, std::int64_t most) {
  RowGroups groups{.rows = std::vector<std::uint32_t>(count)};
  std::vector<std::uint32_t>& rows = groups.rows;
  std::iota(rows.begin(), rows.end(), 0U);
  if (!keys.empty()) std::ranges::stable_sort(rows, {}, [&](std::size_t row) { return keys[row]; });
  for (std::uint32_t first = 0, end = 1; first < count; first = end++) {
    while (!keys.empty() && end < count && keys[rows[end]] == keys[rows[first]]) ++end;
    const std::uint32_t size = end - first > most ? 1 : end - first;
    for (; first < end; first += size) groups.ranges.push_back({first, size});
  }
  std::ranges::sort(groups.ranges, {}, [&](RowGroups::Range range) { return rows[range.first]; });
  return groups;
}

RowGroups groups_to_deal(const DataRequest& request, const SplitKeys& keys) {
  const ValidationSpec& spec = request.spec.validation;
  const bool by_column = spec.by == ValidationSpec::By::group;
  std::vector<std::uint64_t> alike;
  // Adding 0 makes the two zeros one.
  for (const double key : keys.keys.first(by_column ? keys.keys.size() : 0))
    alike.push_back(std::bit_cast<std::uint64_t>(key + 0.0));
  if (!by_column && keys.hash_inputs) alike = keys.hash_inputs();
  // An input that is more frequent is a kind of row, which new data will have too.
  const std::int64_t most_copies = std::max<std::int64_t>(keys.rows / spec.folds / 2, 3);
  RowGroups groups = group_rows(keys.rows, alike, by_column ? keys.rows : most_copies);
  const std::int64_t count = std::ssize(groups.ranges);
  if (count >= spec.folds) return groups;
  const std::string found =
      by_column ? fmt::format("{} has {}", excerpt(spec.column), pluralize(count, "group"))
                : "the data has " + pluralize(count, count < keys.rows ? "different row" : "row");
  refuse_key(request.places.of("data.validation.folds"),
             fmt::format("{}, and each of {} folds needs one", found, spec.folds),
             fmt::format("{}{}", count > 1 ? fmt::format("set `folds: {}`, or ", count) : "",
                         by_column ? "name another column" : "add rows"));
}

}  // namespace

std::string assign_folds(const DataRequest& request, const SplitKeys& keys) {
  const RowGroups groups = groups_to_deal(request, keys);
  const auto class_of = [&](std::size_t row) -> std::size_t {
    return keys.classes.empty() ? 0 : keys.classes[row];
  };
  std::vector<double> class_rows(keys.classes.empty() ? 1 : std::ranges::max(keys.classes) + 1);
  for (const std::uint32_t row : groups.rows) ++class_rows[class_of(row)];

  // Large groups come first, so that small ones can even them out.
  std::vector<std::uint32_t> order(groups.ranges.size());
  std::iota(order.begin(), order.end(), 0U);
  Random(request.seed, RandomStream::split).shuffle(order);
  std::ranges::stable_sort(order, {}, [&](std::size_t group) {
    return std::pair(-std::ssize(groups[group]), class_of(groups[group].front()));
  });

  // Each goes where it adds least to the chi-squared statistic of classes by folds, and among
  // equals to the smallest fold.
  const auto folds = static_cast<std::size_t>(request.spec.validation.folds);
  std::vector<std::int32_t> taken(class_rows.size() * folds);  // [class, fold]
  std::vector<std::pair<double, std::int64_t>> costs(folds);   // Of this group; the fold's rows.
  std::string row_folds(keys.rows, 0);
  for (const std::uint32_t group : order) {
    for (std::size_t fold = 0; fold < folds; ++fold) {
      costs[fold].first = 0;
      for (const std::uint32_t row : groups[group])
        costs[fold].first += taken[class_of(row) * folds + fold] / class_rows[class_of(row)];
    }
    const auto fold = static_cast<std::size_t>(std::ranges::min_element(costs) - costs.begin());
    for (const std::uint32_t row : groups[group]) {
      ++taken[class_of(row) * folds + fold];
      ++costs[fold].second;
      row_folds[row] = static_cast<char>(fold + 1);
    }
  }
  return row_folds;
}

}  // namespace gpurun
