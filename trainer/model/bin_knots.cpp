#include "trainer/model/bin_knots.h"

#include <algorithm>
#include <span>

#include "common/core/random.h"
#include "trainer/backend/arithmetic/ensembles.h"

namespace gpurun {
namespace {

constexpr std::int64_t kMostSampledRows = 1 << 16;
/// Values are in deviations. Any that are nearer than this differ only by rounding.
constexpr float kNarrowestBin = 1e-6F;

std::vector<float> sorted_sample(const Records& records, std::int64_t column) {
  const std::int64_t count = std::min(records.rows, kMostSampledRows);
  Random random(0, RandomStream::weights, 0);
  std::vector<float> values;
  for (std::int64_t i = 0; i < count; ++i) {
    // Even strides could keep meeting one phase of a table that repeats, such as one hour of a day.
    const auto row =
        count == records.rows ? i : random.below(static_cast<std::uint32_t>(records.rows));
    const auto* numbers = reinterpret_cast<const float*>(
        &records.inputs[row * records.format.input_bytes() + records.format.columns_offset()]);
    values.push_back(numbers[column]);
  }
  std::ranges::sort(values);
  return values;
}

/// At most `bins + 1`. A value that most rows share, such as a zero, counts as half a bin at most,
/// or it would leave no bins for the others.
std::vector<float> edges_of(std::span<const float> sorted, std::int64_t bins) {
  const double most = static_cast<double>(sorted.size()) / static_cast<double>(2 * bins);
  std::vector<float> distinct;
  std::vector<double> up_to;
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::upper_bound(first, sorted.end(), *first);
    distinct.push_back(*first);
    up_to.push_back((up_to.empty() ? 0 : up_to.back()) +
                    std::min(static_cast<double>(end - first), most));
    first = end;
  }
  std::vector<float> edges = {distinct.front()};
  for (std::int64_t bin = 1; bin <= bins; ++bin) {
    const double wanted = up_to.back() * (static_cast<double>(bin) / static_cast<double>(bins));
    const float edge = distinct[std::ranges::lower_bound(up_to, wanted) - up_to.begin()];
    if (edge - edges.back() > kNarrowestBin) edges.push_back(edge);
  }
  return edges;
}

}  // namespace

std::vector<float> fit_bin_knots(const Records& records, std::int64_t bins) {
  const std::int64_t numbers = records.format.columns().values;
  const std::int64_t all = numbers * bins;
  std::vector<float> knots(3 * all);
  for (std::int64_t column = 0; column < numbers; ++column) {
    const std::vector<float> values = sorted_sample(records, column);
    const std::vector<float> edges = edges_of(values, bins);
    if (edges.size() <= 2) continue;  // One ramp would only repeat the number.
    for (std::int64_t bin = 0; bin + 1 < std::ssize(edges); ++bin) {
      const float slope = 1 / (edges[bin + 1] - edges[bin]);
      double sum = 0;
      for (const float value : values) sum += math::ramp(value, edges[bin], slope, 0);
      const std::int64_t at = column * bins + bin;
      knots[at] = edges[bin];
      knots[all + at] = slope;
      knots[2 * all + at] = static_cast<float>(sum / static_cast<double>(values.size()));
    }
  }
  return knots;
}

}  // namespace gpurun
