#include "trainer/predict/probability_scorer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "trainer/program/ranking_limits.h"

namespace gpurun {
namespace {

constexpr std::size_t kMostCurves = 4;
/// The curve of a class with fewer rows says little.
constexpr std::int64_t kRowsForACurve = 10;

}  // namespace

ProbabilityScorer::ProbabilityScorer(const TargetInfo& target)
    : target_(target),
      binary_(target.task == Task::classification && target.outputs() == 2),
      ranking_(can_rank(1, target.outputs()) ? target.classes.size() : 0) {}

bool ProbabilityScorer::has_room() { return can_rank(++rows_, target_.outputs()); }

void ProbabilityScorer::add(std::span<const float> probabilities, std::size_t truth) {
  if (!has_room()) return;
  for (std::size_t c = 0; c < probabilities.size(); ++c)
    ranking_.add(c, probabilities[c], c == truth);
  const std::size_t judged =
      binary_ ? target_.positive : std::ranges::max_element(probabilities) - probabilities.begin();
  calibrate(probabilities[judged], judged == truth);
}

void ProbabilityScorer::add(std::span<const float> probabilities, std::span<const float> truths) {
  if (!has_room()) return;
  for (std::size_t c = 0; c < probabilities.size(); ++c) {
    ranking_.add(c, probabilities[c], truths[c] > 0);
    calibrate(probabilities[c], truths[c] > 0);
  }
}

void ProbabilityScorer::calibrate(float probability, bool is_true) {
  // A bin includes its upper end. A NaN goes to the first.
  const double bin = std::max(0.0, std::ceil(double{probability} * kBins) - 1);
  const std::span sums = std::span(bins_).subspan(static_cast<std::size_t>(bin) * kBinSums);
  ++sums[kAnswers];
  sums[kProbability] += probability;
  if (is_true) ++sums[kTrueAnswers];
}

void ProbabilityScorer::complete(Scores& scores, const Peers& peers) {
  // A probability that is NaN shows in the loss.
  if (!std::isfinite(scores.loss) || !can_rank(scores.rows, target_.outputs())) return;
  rank(scores, peers);
  peers.sum(bins_);
  for (std::size_t bin = 0; bin < kBins; ++bin) {
    const std::span sums = std::span(bins_).subspan(bin * kBinSums);
    if (sums[kAnswers] == 0) continue;
    scores.calibration.push_back({.answers = std::llround(sums[kAnswers]),
                                  .predicted = sums[kProbability] / sums[kAnswers],
                                  .observed = sums[kTrueAnswers] / sums[kAnswers]});
  }
}

void ProbabilityScorer::rank(Scores& scores, const Peers& peers) const {
  std::vector<ClassRanking> counted;
  for (std::size_t c = 0; std::optional<ClassRanking> & ranking : ranking_.merge(peers)) {
    ClassScore& own = scores.per_class[c++];
    if (!ranking) continue;
    own.auc = ranking->auc;
    own.average_precision = ranking->average_precision;
    ranking->curve.name = own.name;
    if (!binary_ || &own == &scores.per_class[target_.positive])
      counted.push_back(std::move(*ranking));
  }
  if (counted.empty()) return;
  double auc = 0;
  double average_precision = 0;
  for (const ClassRanking& ranking : counted) {
    auc += ranking.auc;
    average_precision += ranking.average_precision;
  }
  scores.auc = auc / static_cast<double>(counted.size());
  scores.average_precision = average_precision / static_cast<double>(counted.size());
  if (counted.size() > kMostCurves) {
    std::ranges::stable_sort(counted, {}, [](const ClassRanking& one) {
      return std::pair(one.positives < kRowsForACurve, one.auc);
    });
    counted.resize(kMostCurves);
  }
  for (ClassRanking& ranking : counted) scores.roc.push_back(std::move(ranking.curve));
}

}  // namespace gpurun
