#include "trainer/data/checks/row_sample.h"

#include <algorithm>

#include "common/core/pages.h"
#include "common/core/random.h"

namespace gpurun {
namespace {

constexpr std::int64_t kFewestRows = 256;
constexpr std::int64_t kMostBytes = 16 << 20;
/// Rows are taken in runs, so that a store which is not in memory is read in few places.
constexpr std::int64_t kMostRuns = 1024;

/// Stretches of `length` rows.
struct Runs {
  std::vector<std::int64_t> firsts;
  std::int64_t length = 0;
};

Runs choose_runs(std::int64_t rows, std::int64_t wanted) {
  if (rows <= wanted) return {{0}, rows};
  const std::int64_t count = std::min(wanted, kMostRuns);
  Runs runs{.length = wanted / count};
  Random random(0, Purpose::split);
  for (std::int64_t run = 0; run < count; ++run) {
    const std::int64_t from = rows * run / count;
    const std::int64_t slack = rows * (run + 1) / count - from - runs.length;
    runs.firsts.push_back(from + random.below(static_cast<std::uint32_t>(slack + 1)));
  }
  return runs;
}

std::vector<std::byte> copy_of(const Runs& runs, std::span<const std::byte> rows,
                               std::int64_t row_bytes) {
  const auto run_at = [&](std::int64_t first) {
    return rows.subspan(first * row_bytes, runs.length * row_bytes);
  };
  set_read_around(rows, false);
  for (const std::int64_t first : runs.firsts) fetch_ahead(run_at(first));
  std::vector<std::byte> copy;
  copy.reserve(runs.firsts.size() * runs.length * row_bytes);
  for (const std::int64_t first : runs.firsts) {
    const std::span<const std::byte> run = run_at(first);
    copy.insert(copy.end(), run.begin(), run.end());
  }
  set_read_around(rows, true);
  return copy;
}

}  // namespace

RowSample::RowSample(const Records& records, std::int64_t bytes) : format_(records.format) {
  // A narrow row costs as much to judge as a few values do.
  const std::int64_t row_bytes =
      std::max<std::int64_t>(format_.input_bytes() + format_.target_bytes(), 64);
  const std::int64_t fewest = std::clamp<std::int64_t>(kMostBytes / row_bytes, 1, kFewestRows);
  const Runs runs = choose_runs(records.rows, std::max(bytes / row_bytes, fewest));
  inputs_ = copy_of(runs, records.inputs, format_.input_bytes());
  targets_ = copy_of(runs, records.targets, format_.target_bytes());
}

}  // namespace gpurun
