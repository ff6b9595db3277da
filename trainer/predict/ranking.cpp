#include "trainer/predict/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gpurun {
namespace {

/// A corner that is nearer than this to the last one is left out of a curve.
constexpr double kLeastCurveStep = 0.01;

void extend(RocCurve& curve, double x, double y, double least_step = kLeastCurveStep) {
  std::vector<double>& xs = curve.false_positive_rate;
  std::vector<double>& ys = curve.true_positive_rate;
  if (!xs.empty() && x - xs.back() + y - ys.back() <= least_step) return;
  xs.push_back(std::round(x * 1e4) / 1e4);
  ys.push_back(std::round(y * 1e4) / 1e4);
}

/// How many of the falling `values` are above `value`. It has no branch that depends on them.
std::size_t count_above(std::span<const double> values, double value) {
  std::size_t first = 0;
  for (std::size_t left = values.size(); left > 1; left -= left / 2) {
    first += values[first + left / 2 - 1] > value ? left / 2 : 0;
  }
  return first + (values[first] > value ? 1 : 0);
}

/// `positives` fall. `negatives[2 i]` counts the rows just above the i-th of them, and the next
/// those that tie with it; the last is for those below all.
std::optional<ClassRanking> rank_class(std::span<const double> positives,
                                       std::span<const double> negatives) {
  const auto all_true = static_cast<double>(positives.size());
  const double all_false = std::reduce(negatives.begin(), negatives.end());
  if (all_true == 0 || all_false == 0) return std::nullopt;
  ClassRanking ranking{.positives = std::ssize(positives)};
  double false_positives = 0;
  extend(ranking.curve, 0, 0);
  for (std::size_t first = 0, end = 0; first < positives.size(); first = end) {
    while (end < positives.size() && positives[end] == positives[first]) ++end;
    const auto gained = static_cast<double>(end - first);
    const auto true_positives = static_cast<double>(end);
    const double tied = negatives[2 * first + 1];
    false_positives += negatives[2 * first];
    extend(ranking.curve, false_positives / all_false, (true_positives - gained) / all_true);
    ranking.auc += gained * (all_false - false_positives - tied / 2);
    false_positives += tied;
    ranking.average_precision += gained * true_positives / (true_positives + false_positives);
    extend(ranking.curve, false_positives / all_false, true_positives / all_true);
  }
  extend(ranking.curve, 1, 1, 0);
  ranking.auc /= all_true * all_false;
  ranking.average_precision /= all_true;
  return ranking;
}

}  // namespace

std::vector<double> Ranking::all_positives(const Peers& peers,
                                           std::vector<std::size_t>& starts) const {
  const auto workers = static_cast<std::size_t>(peers.size);
  std::vector<double> places(positives_.size() * workers + 1);  // [class][rank]
  for (std::size_t c = 0; c < positives_.size(); ++c)
    places[c * workers + peers.rank] = static_cast<double>(positives_[c].size());
  peers.sum(places);
  std::exclusive_scan(places.begin(), places.end(), places.begin(), 0.0);

  // Each worker adds its own to the others' zeros.
  std::vector<double> all(static_cast<std::size_t>(places.back()));
  for (std::size_t c = 0; c < positives_.size(); ++c) {
    starts.push_back(static_cast<std::size_t>(places[c * workers]));
    std::ranges::copy(positives_[c], all.begin() + std::llround(places[c * workers + peers.rank]));
  }
  starts.push_back(all.size());
  if (!all.empty()) peers.sum(all);
  return all;
}

std::vector<std::optional<ClassRanking>> Ranking::merge(const Peers& peers) const {
  const std::size_t classes = positives_.size();
  std::vector<std::size_t> starts;
  std::vector<double> positives = all_positives(peers, starts);
  std::vector<double> negatives(2 * positives.size() + classes);
  const auto positives_of = [&](std::size_t c) {
    return std::span(positives).subspan(starts[c], starts[c + 1] - starts[c]);
  };
  const auto negatives_of = [&](std::size_t c) {
    return std::span(negatives).subspan(2 * starts[c] + c, 2 * positives_of(c).size() + 1);
  };
  for (std::size_t c = 0; c < classes; ++c) {
    const std::span<double> falling = positives_of(c);
    if (falling.empty()) continue;
    std::ranges::sort(falling, std::ranges::greater{});
    const std::span<double> counts = negatives_of(c);
    for (const double probability : negatives_[c]) {
      const std::size_t above = count_above(falling, probability);
      ++counts[2 * above + (above < falling.size() && falling[above] == probability ? 1 : 0)];
    }
  }
  peers.sum(negatives);
  std::vector<std::optional<ClassRanking>> rankings(classes);
  for (std::size_t c = 0; c < classes; ++c)
    rankings[c] = rank_class(positives_of(c), negatives_of(c));
  return rankings;
}

}  // namespace gpurun
