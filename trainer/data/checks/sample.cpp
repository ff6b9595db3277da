#include "trainer/data/checks/sample.h"

#include <algorithm>
#include <numeric>

#include "trainer/core/random.h"

namespace gpurun {
namespace {

constexpr std::int64_t kFewestRows = 256;
constexpr std::int64_t kMostBytes = 64 << 20;
/// Rows are taken in runs, so that a store which is not in memory is read in few places.
constexpr std::int64_t kMostRuns = 1024;

}  // namespace

Sample::Sample(const Records& records, std::int64_t bytes) : records_(&records) {
  // A narrow row costs as much to judge as a few values do.
  const std::int64_t row_bytes = std::max<std::int64_t>(records.format.input_bytes(), 64);
  const std::int64_t wanted =
      std::max(bytes / row_bytes, std::clamp<std::int64_t>(kMostBytes / row_bytes, 2, kFewestRows));
  if (records.rows <= wanted) {
    rows_.resize(records.rows);
    std::iota(rows_.begin(), rows_.end(), 0U);
    return;
  }
  const std::int64_t runs = std::min(wanted, kMostRuns);
  const std::int64_t length = wanted / runs;
  Random random(0, Purpose::split);
  for (std::int64_t run = 0; run < runs; ++run) {
    const std::int64_t from = records.rows * run / runs;
    const std::int64_t slack = records.rows * (run + 1) / runs - from - length;
    const std::int64_t first = from + random.below(static_cast<std::uint32_t>(slack + 1));
    for (std::int64_t row = first; row < first + length; ++row) {
      rows_.push_back(static_cast<std::uint32_t>(row));
    }
  }
}

}  // namespace gpurun
