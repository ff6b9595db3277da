#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "common/text/formatting.h"
#include "trainer/data/checks/check_input.h"
#include "trainer/data/sources/missing_codes.h"

namespace gpurun {
namespace {

using Kind = StoredColumn::Kind;

/// Finding the ends needs no sorting, so the sample can be large.
constexpr std::int64_t kSampleBytes = 16 << 20;
/// How many times the width of the training values a value must lie outside them.
constexpr double kWidths = 10;
/// Fewer different values than about this say little of a column's range.
constexpr std::int64_t kEnoughValues = 20;

struct Range {
  float least = std::numeric_limits<float>::max();
  float greatest = std::numeric_limits<float>::lowest();
  std::int64_t changes = 0;  ///< From one value to the next.
  float last = 0;
};

std::vector<Range> ends_of(const Records& records, const std::vector<StoredColumn>& columns) {
  const RowSample sample(records, kSampleBytes);
  std::vector<Range> all(columns.size());
  for (std::size_t i = 0; i < sample.size(); ++i) {
    for (std::size_t c = 0; c < columns.size(); ++c) {
      if (columns[c].kind != Kind::number && columns[c].kind != Kind::target) continue;
      Range& ends = all[c];
      columns[c].for_each(sample, i, [&](float value) {
        ends.least = std::min(ends.least, value);
        ends.greatest = std::max(ends.greatest, value);
        ends.changes += value != ends.last ? 1 : 0;
        ends.last = value;
      });
    }
  }
  return all;
}

}  // namespace

void check_codes(const CheckInput& input, std::vector<Notice>& warnings) {
  constexpr std::size_t kMostWarnings = 4;
  constexpr std::size_t kMostValues = 1 << 18;
  std::map<double, std::vector<std::string>> places;
  std::vector<double> values;
  for (const StoredColumn& column : input.columns) {
    if (column.kind != StoredColumn::Kind::number) continue;
    values.clear();
    for (std::size_t i = 0; i < input.train.size() && values.size() < kMostValues; ++i) {
      column.for_each(input.train, i, [&](float value) { values.push_back(value); });
    }
    if (values.empty()) continue;
    // Sorting takes most of the time, and is in vain unless an extreme recurs.
    const auto [least, greatest] = std::ranges::minmax(values);
    if (std::ranges::count(values, least) + std::ranges::count(values, greatest) <= 2) continue;
    std::ranges::sort(values);
    for (const double code : take_missing_codes(values)) {
      if (places.size() == kMostWarnings && !places.contains(code)) continue;
      places[code].push_back(column.label());
    }
  }
  for (const auto& [code, labels] : places) {
    warnings.push_back({"missing_value_code",
                        fmt::format("{:.7g} recurs in {}, far from the other values; it looks like "
                                    "a code for a missing or capped value",
                                    code, list_names(labels, 4)),
                        "if so, give the data as a table, where a gap gets an input of its own"});
  }
}

void check_wild_values(const CheckInput& input, std::vector<Notice>& warnings) {
  const std::vector<ScoredSplit> splits = scored_splits(input.dataset);
  if (splits.empty() || input.columns.empty()) return;
  const std::vector<Range> trained = ends_of(input.dataset.train, input.columns);
  for (const auto& [split, records] : splits) {
    const std::vector<Range> scored = ends_of(*records, input.columns);
    std::vector<std::string> found;
    bool of_table = false;
    for (std::size_t c = 0; c < scored.size(); ++c) {
      const Range& known = trained[c];
      if (known.changes < kEnoughValues) continue;
      const double below = double{known.least} - scored[c].least;
      const double above = double{scored[c].greatest} - known.greatest;
      if (std::max(below, above) <= kWidths * (double{known.greatest} - known.least)) continue;
      const StoredColumn& column = input.columns[c];
      of_table = !column.name.empty();
      found.push_back(fmt::format(
          "{} in {} (trained on {:.6g} to {:.6g})",
          column.original(below > above ? scored[c].least : scored[c].greatest), column.label(),
          column.original(known.least), column.original(known.greatest)));
    }
    if (found.empty()) continue;
    warnings.push_back({"wild_value",
                        fmt::format("the {} rows hold {}, which can swamp their loss", split,
                                    list_names(found, 4)),
                        of_table ? "correct it, check the units, or list it in `data.missing`"
                                 : "correct it, and check that all arrays are scaled alike"});
  }
}

}  // namespace gpurun
