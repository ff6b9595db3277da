#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "trainer/data/checks/evidence.h"
#include "trainer/data/first_few.h"

namespace gpurun {
namespace {

using Kind = StoredColumn::Kind;

/// Finding the ends needs no sorting, so the sample can be large.
constexpr std::int64_t kSampleBytes = 16 << 20;
/// How many times the width of the training values a value must lie outside them.
constexpr double kWidths = 10;
/// Fewer different values than about this say little of a column's range.
constexpr std::int64_t kEnoughValues = 20;

struct Ends {
  float least = std::numeric_limits<float>::max();
  float greatest = std::numeric_limits<float>::lowest();
  std::int64_t changes = 0;  ///< From one value to the next.
  float last = 0;
};

std::vector<Ends> ends_of(const Records& records, const std::vector<StoredColumn>& columns) {
  const RowSample sample(records, kSampleBytes);
  std::vector<Ends> all(columns.size());
  for (std::size_t i = 0; i < sample.size(); ++i) {
    for (std::size_t c = 0; c < columns.size(); ++c) {
      if (columns[c].kind != Kind::number && columns[c].kind != Kind::target) continue;
      Ends& ends = all[c];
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

void check_wild_values(const Evidence& evidence, std::vector<Notice>& warnings) {
  const std::vector<ScoredSplit> splits = scored_splits(evidence.dataset);
  if (splits.empty() || evidence.columns.empty()) return;
  const std::vector<Ends> trained = ends_of(evidence.dataset.train, evidence.columns);
  for (const auto& [split, records] : splits) {
    const std::vector<Ends> scored = ends_of(*records, evidence.columns);
    std::vector<std::string> found;
    bool of_table = false;
    for (std::size_t c = 0; c < scored.size(); ++c) {
      const Ends& known = trained[c];
      if (known.changes < kEnoughValues) continue;
      const double below = double{known.least} - scored[c].least;
      const double above = double{scored[c].greatest} - known.greatest;
      if (std::max(below, above) <= kWidths * (double{known.greatest} - known.least)) continue;
      const StoredColumn& column = evidence.columns[c];
      of_table = !column.name.empty();
      found.push_back(fmt::format(
          "{} in {} (trained on {:.6g} to {:.6g})",
          column.original(below > above ? scored[c].least : scored[c].greatest), column.label(),
          column.original(known.least), column.original(known.greatest)));
    }
    if (found.empty()) continue;
    warnings.push_back(
        {"wild_value",
         fmt::format("the {} rows hold {}, which can swamp their loss", split, first_few(found)),
         of_table ? "correct it, check the units, or list it in `data.missing`"
                  : "correct it, and check that all arrays are scaled alike"});
  }
}

}  // namespace gpurun
