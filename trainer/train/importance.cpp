#include "trainer/train/importance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/core/random.h"
#include "trainer/data/encoders/column_bytes.h"
#include "trainer/data/encoders/preprocessing.h"

namespace gpurun {
namespace {

/// So many rows are trained for each that is scored here. To score one is a third of the work.
constexpr std::int64_t kTrainedForEachScored = 4;
/// The rows that are scored for one column, counting each shuffle.
constexpr std::int64_t kFewestShuffledRows = 100;
constexpr std::int64_t kMostShuffledRows = 10'000;
constexpr std::int64_t kMostShuffles = 5;
constexpr std::int64_t kMostSampleBytes = 8 << 20;
constexpr std::int64_t kColumnsAlwaysMeasured = 64;
/// One round of screening keeps one in so many columns.
constexpr std::size_t kScreeningRatio = 4;

using Columns = std::vector<ColumnBytes>;

/// A copy of some validation rows, in which columns can be shuffled.
class ShuffledRows {
 public:
  /// About `scored` rows are scored for each rise.
  ShuffledRows(const Records& all, std::int64_t scored, std::uint64_t seed, Replica& replica)
      : all_(all), replica_(replica), sources_(static_cast<std::size_t>(all.rows)) {
    const std::int64_t input_bytes = all.format.input_bytes();
    const std::int64_t target_bytes = all.format.target_bytes();
    const std::int64_t rows =
        std::min({all.rows, scored,
                  std::max(kMostSampleBytes / (input_bytes + target_bytes), kFewestShuffledRows)});
    Random random(seed, RandomStream::importance);
    std::iota(sources_.begin(), sources_.end(), 0U);
    random.shuffle(sources_);
    sources_.resize(rows);
    std::ranges::sort(sources_);
    for (const std::uint32_t row : sources_) {
      const auto input = all.inputs.subspan(row * input_bytes, input_bytes);
      const auto target = all.targets.subspan(row * target_bytes, target_bytes);
      inputs_.insert(inputs_.end(), input.begin(), input.end());
      targets_.insert(targets_.end(), target.begin(), target.end());
    }
    shuffles_.assign(std::min(scored / rows, kMostShuffles), sources_);
    for (std::vector<std::uint32_t>& shuffle : shuffles_) random.shuffle(shuffle);
    unshuffled_loss_ = loss();
  }

  /// When these are shuffled together.
  [[nodiscard]] double rise_for(std::span<const ColumnBytes> columns) {
    double rise = 0;
    for (const std::vector<std::uint32_t>& shuffle : shuffles_) {
      take(columns, shuffle);
      rise += loss() - unshuffled_loss_;
    }
    take(columns, sources_);
    return rise / static_cast<double>(shuffles_.size());
  }

 private:
  /// Gives each row those columns of one of the validation's `rows`.
  void take(std::span<const ColumnBytes> columns, std::span<const std::uint32_t> rows) {
    const std::int64_t bytes = all_.format.input_bytes();
    for (std::byte* to = inputs_.data(); const std::uint32_t row : rows) {
      for (const ColumnBytes& column : columns) {
        for (const auto& [first, size] : column.stretches)
          std::ranges::copy(all_.inputs.subspan(row * bytes + first, size), to + first);
      }
      to += bytes;
    }
  }

  [[nodiscard]] double loss() {
    return replica_.loss_on({all_.format, std::ssize(sources_), inputs_, targets_});
  }

  const Records& all_;
  Replica& replica_;
  std::vector<std::uint32_t> sources_;  ///< The place of each row in `all_`.
  std::vector<std::vector<std::uint32_t>> shuffles_;
  std::vector<std::byte> inputs_;
  std::vector<std::byte> targets_;
  double unshuffled_loss_ = 0;
};

/// Shuffles the columns in so many `groups`, and keeps those of the groups that matter most.
Columns screen(const Columns& columns, std::size_t groups, ShuffledRows& rows) {
  const auto group = [&](std::size_t i) {
    const std::size_t first = columns.size() * i / groups;
    return std::span(columns).subspan(first, columns.size() * (i + 1) / groups - first);
  };
  std::vector<std::pair<double, std::size_t>> order;
  for (std::size_t i = 0; i < groups; ++i) {
    const double rise = rows.rise_for(group(i));
    order.emplace_back(std::isnan(rise) ? -HUGE_VAL : -rise, i);
  }
  std::ranges::sort(order);
  const std::size_t wanted = std::max(columns.size() / kScreeningRatio, groups);
  Columns kept;
  for (const auto& [fall, i] : order) {
    if (kept.size() + group(i).size() > wanted) break;
    kept.insert(kept.end(), group(i).begin(), group(i).end());
  }
  return kept;
}

}  // namespace

std::vector<ColumnImportance> measure_importance(const TrainingSetup& setup, std::int64_t steps,
                                                 Replica& replica) {
  const Dataset& data = setup.dataset;
  const RecordFormat& format = data.validation.format;
  if (data.validation.rows < 2 || (data.input.packed && format.further.bytes() == 0)) return {};
  Columns columns =
      column_bytes(read_preprocessing(data.preprocessing, data.store.string()), format);
  if (columns.empty()) return {};

  const std::int64_t budget = steps * setup.batch_rows / kTrainedForEachScored;
  const auto most_columns =
      static_cast<std::size_t>(std::max(budget / kFewestShuffledRows, kColumnsAlwaysMeasured));
  ShuffledRows rows(
      data.validation,
      std::clamp(budget / std::ssize(columns), kFewestShuffledRows, kMostShuffledRows),
      setup.experiment.train.seed, replica);
  while (columns.size() > most_columns) columns = screen(columns, most_columns, rows);

  std::vector<ColumnImportance> importance;
  for (const ColumnBytes& column : columns) {
    const double rise = rows.rise_for({&column, 1});
    if (!std::isfinite(rise)) return {};
    importance.push_back({column.name, rise});
  }
  std::ranges::stable_sort(importance, std::ranges::greater{}, &ColumnImportance::rise);
  return importance;
}

}  // namespace gpurun
