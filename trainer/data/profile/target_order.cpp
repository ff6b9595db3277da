// A permutation test. If the values are codes, any other order of them would do as well as the one
// that they have. To take codes for a quantity is the worse mistake, so doubt means classes.
#include "trainer/data/profile/target_order.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "common/core/random.h"

namespace gpurun {
namespace {

/// With fewer, there are too few other orders to tell by.
constexpr std::size_t kFewestValues = 5;
constexpr int kShuffles = 4000;
constexpr double kMostChance = 0.025;
/// For the inputs' evidence, when the counts speak for an order too.
constexpr double kMostChanceBesideCounts = 0.15;
/// Of a category, the first so many spellings are looked at.
constexpr std::size_t kMostCategories = 32;

/// A number, or the indicator of a category, summed over the rows of each of the target's values.
struct Sums {
  std::vector<double> by_value;
  double squares = 0;
};

struct Totals {
  std::vector<double> rows;  ///< By value.
  std::vector<Sums> inputs;
};

/// Adds one of a block's columns. A gap counts as `origin`, which also keeps the squares small.
void add_numbers(std::span<const double> cells, std::span<const std::size_t> values, double& origin,
                 Sums& sums) {
  for (std::size_t row = 0; row < cells.size(); ++row) {
    if (std::isnan(cells[row])) continue;
    if (std::isnan(origin)) origin = cells[row];
    sums.by_value[values[row]] += cells[row] - origin;
    sums.squares += (cells[row] - origin) * (cells[row] - origin);
  }
}

void add_categories(std::span<const double> cells, std::span<const std::size_t> values,
                    std::span<Sums> sums) {
  for (std::size_t row = 0; row < cells.size(); ++row) {
    if (!(cells[row] >= 0 && cells[row] < static_cast<double>(sums.size()))) continue;
    Sums& own = sums[static_cast<std::size_t>(cells[row])];
    ++own.by_value[values[row]];
    ++own.squares;
  }
}

Totals add_up(const TableProfile& profile) {
  std::vector<double> distinct;
  for (const auto& [value, spelling] : profile.columns.front().spellings())
    distinct.push_back(value);
  // Dates and row counters are left out: in a file that is sorted by class they follow any order.
  std::vector<std::size_t> ends = {0};
  for (const ColumnProfile& column : std::span(profile.columns).subspan(1)) {
    const ColumnKind kind = column.kind();
    const std::size_t count = column.as_words() ? kMostCategories : 1;
    ends.push_back(ends.back() +
                   (kind == ColumnKind::number || kind == ColumnKind::category ? count : 0));
  }
  const std::vector<double> zeros(distinct.size());
  Totals totals{zeros, std::vector(ends.back(), Sums{zeros})};
  std::vector<double> origins(ends.size(), NAN);
  profile.parsed.for_each(ends.size(), [&](const ColumnBlock& block) {
    std::vector<std::size_t> values;
    for (const double value : block.column(0)) {
      values.push_back(std::ranges::lower_bound(distinct, value) - distinct.begin());
      ++totals.rows[values.back()];
    }
    for (std::size_t i = 1; i < ends.size(); ++i) {
      const auto sums = std::span(totals.inputs).subspan(ends[i - 1], ends[i] - ends[i - 1]);
      if (sums.empty()) continue;
      profile.columns[i].as_words() ? add_categories(block.column(i), values, sums)
                                    : add_numbers(block.column(i), values, origins[i], sums[0]);
    }
  });
  return totals;
}

/// For each pair of values: the products of their standardised sums, added over the inputs.
std::vector<double> products_of(const Totals& totals) {
  const std::size_t count = totals.rows.size();
  const double rows = std::reduce(totals.rows.begin(), totals.rows.end());
  std::vector<double> products(count * count);
  for (Sums sums : totals.inputs) {
    const double mean = std::reduce(sums.by_value.begin(), sums.by_value.end()) / rows;
    const double variation = sums.squares - rows * mean * mean;
    if (!std::isnormal(variation) || variation < 0) continue;
    for (std::size_t i = 0; i < count; ++i) sums.by_value[i] -= totals.rows[i] * mean;
    for (std::size_t i = 0; i < products.size(); ++i)
      products[i] += sums.by_value[i / count] * sums.by_value[i % count] / variation;
  }
  return products;
}

/// The sum of the inputs' squared correlations with a target that has these ranks for its values.
double fit_of(std::span<const std::uint32_t> ranks, std::span<const double> rows,
              std::span<const double> products) {
  const double mean = std::inner_product(ranks.begin(), ranks.end(), rows.begin(), 0.0) /
                      std::reduce(rows.begin(), rows.end());
  double fit = 0;
  double variation = 0;
  for (std::size_t i = 0; i < ranks.size(); ++i) {
    variation += rows[i] * (ranks[i] - mean) * (ranks[i] - mean);
    for (std::size_t j = 0; j < ranks.size(); ++j)
      fit += products[i * ranks.size() + j] * (ranks[i] - mean) * (ranks[j] - mean);
  }
  return fit / variation;
}

/// The share of all orders that the inputs follow at least as well as the real one.
double chance_of_order(const Totals& totals) {
  const std::vector<double> products = products_of(totals);
  std::vector<std::uint32_t> ranks(totals.rows.size());
  std::iota(ranks.begin(), ranks.end(), 0U);
  const double real = fit_of(ranks, totals.rows, products) * (1 - 1e-9);
  Random random(0, RandomStream::shuffle);
  int as_good = 0;
  for (int i = 0; i < kShuffles; ++i) {
    random.shuffle(ranks);
    as_good += fit_of(ranks, totals.rows, products) >= real ? 1 : 0;
  }
  return static_cast<double>(as_good) / kShuffles;
}

/// Counts that only fall say nothing, since classes are often numbered by how common they are.
bool rise_and_fall(std::span<const double> counts) {
  const auto peak = std::ranges::max_element(counts);
  return *peak > 2 * std::max(counts.front(), counts.back()) &&
         std::is_sorted(counts.begin(), peak) && std::is_sorted(peak, counts.end(), std::greater{});
}

}  // namespace

bool target_has_order(const TableProfile& profile) {
  if (profile.columns.front().spellings().size() < kFewestValues) return false;
  const Totals totals = add_up(profile);
  return chance_of_order(totals) <
         (rise_and_fall(totals.rows) ? kMostChanceBesideCounts : kMostChance);
}

}  // namespace gpurun
