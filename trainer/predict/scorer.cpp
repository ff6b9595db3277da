#include "trainer/predict/scorer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/core/error.h"
#include "trainer/backend/arithmetic/losses.h"
#include "trainer/backend/arithmetic/row_score.h"
#include "trainer/program/ranking_limits.h"

namespace gpurun {
namespace {

enum Overall : std::size_t { kRows, kWeight, kLoss, kRightRows, kOverallSums };
enum PerClass : std::size_t { kTrue, kPredicted, kHits };
enum PerNumber : std::size_t { kSquaredError, kAbsoluteError, kTruth, kSquaredTruth, kOwnSums };

constexpr std::size_t kMostComparedRows = 400;
constexpr std::size_t kMostComparedTargets = 4;

double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

}  // namespace

Scorer::Scorer(const TargetInfo& target, const Objective& objective, std::int64_t rows)
    : target_(target),
      objective_(objective),
      outputs_(static_cast<std::size_t>(target.outputs())),
      has_confusion_(target.task == Task::classification &&
                     target.outputs() <= kMostConfusionClasses),
      stride_(static_cast<std::size_t>(rows) / kMostComparedRows + 1),
      compared_rows_(target.task == Task::regression ? (rows + stride_ - 1) / stride_ : 0),
      sums_(at(outputs_, has_confusion_
                             ? outputs_ * outputs_
                             : 2 * compared_rows_ * std::min(outputs_, kMostComparedTargets))),
      probabilities_(target.task),
      probability_scorer_(std::in_place, target) {}

Scorer Scorer::for_loss(const TargetInfo& target, const Objective& objective) {
  Scorer scorer(target, objective);
  scorer.probability_scorer_.reset();
  return scorer;
}

std::size_t Scorer::at(std::size_t output, std::size_t sum) {
  return kOverallSums + output * kOwnSums + sum;
}

void Scorer::add(const Records& records, std::int64_t first_row, std::span<const float> outputs) {
  for (auto row = static_cast<std::size_t>(first_row); !outputs.empty(); ++row) {
    if (target_.task == Task::classification) {
      const auto truth = static_cast<std::size_t>(records.classes()[row]);
      const std::vector<float>& weights = objective_.class_weights;
      add_class(
          math::score_row(outputs.first(outputs_), truth,
                          weights.empty() ? nullptr : weights.data(), objective_.label_smoothing),
          truth);
      if (probability_scorer_ && can_rank(1, target_.outputs()))
        probability_scorer_->add(probabilities_.of(outputs.first(outputs_)), truth);
    } else if (target_.task == Task::multilabel) {
      add_labels(outputs.first(outputs_), records.numbers().subspan(row * outputs_, outputs_));
    } else {
      const std::span<const float> truths = records.numbers().subspan(row * outputs_, outputs_);
      add_numbers(outputs.first(outputs_), truths);
      if (compared_rows_ > 0 && row % stride_ == 0) compare(row / stride_, outputs, truths);
    }
    ++sums_[kRows];
    outputs = outputs.subspan(outputs_);
  }
}

void Scorer::add_scored(const Records& records, std::int64_t first_row,
                        std::span<const float> scores) {
  if (target_.task != Task::classification || target_.outputs() <= kMostRankedClasses) {
    add(records, first_row, scores);
    return;
  }
  std::vector<RowScore> rows(scores.size_bytes() / sizeof(RowScore));
  std::memcpy(rows.data(), scores.data(), scores.size_bytes());
  for (auto row = static_cast<std::size_t>(first_row); const RowScore& score : rows) {
    add_class(score, static_cast<std::size_t>(records.classes()[row++]));
    ++sums_[kRows];
  }
}

void Scorer::add_class(RowScore score, std::size_t truth) {
  const auto predicted = static_cast<std::size_t>(score.predicted);
  ensure(predicted < outputs_, "a prediction is a class");
  sums_[kWeight] += objective_.class_weights.empty() ? 1.0 : objective_.class_weights[truth];
  sums_[kLoss] += score.loss;
  ++sums_[at(truth, kTrue)];
  ++sums_[at(predicted, kPredicted)];
  if (predicted == truth) {
    ++sums_[at(truth, kHits)];
    ++sums_[kRightRows];
  }
  if (has_confusion_) ++sums_[at(outputs_, truth * outputs_ + predicted)];
}

void Scorer::add_labels(std::span<const float> outputs, std::span<const float> truths) {
  const std::span<const float> probabilities = probabilities_.of(outputs);
  bool right = true;
  for (std::size_t i = 0; i < outputs_; ++i) {
    const bool has = truths[i] > 0;
    const bool predicted = is_predicted(probabilities[i]);
    ++sums_[kWeight];
    sums_[kLoss] += math::output_loss(LossKind::binary_cross_entropy, outputs[i], truths[i]);
    if (has) ++sums_[at(i, kTrue)];
    if (predicted) ++sums_[at(i, kPredicted)];
    if (has && predicted) ++sums_[at(i, kHits)];
    right = right && has == predicted;
  }
  if (right) ++sums_[kRightRows];
  if (probability_scorer_) probability_scorer_->add(probabilities, truths);
}

void Scorer::add_numbers(std::span<const float> outputs, std::span<const float> truths) {
  for (std::size_t i = 0; i < outputs_; ++i) {
    const double truth = truths[i];
    const double error = outputs[i] - truth;
    ++sums_[kWeight];
    sums_[kLoss] += math::output_loss(objective_.loss, outputs[i], truths[i]);
    sums_[at(i, kSquaredError)] += error * error;
    sums_[at(i, kAbsoluteError)] += std::abs(error);
    sums_[at(i, kTruth)] += truth;
    sums_[at(i, kSquaredTruth)] += truth * truth;
  }
}

/// Only one scorer has the row, so the sum of all is its pair.
void Scorer::compare(std::size_t row, std::span<const float> outputs,
                     std::span<const float> truths) {
  for (std::size_t i = 0; i < std::min(outputs_, kMostComparedTargets); ++i) {
    const std::size_t pair = at(outputs_, 2 * (i * compared_rows_ + row));
    sums_[pair] = truths[i];
    sums_[pair + 1] = outputs[i];
  }
}

void Scorer::list_comparisons(Scores& scores) const {
  for (std::size_t i = 0; compared_rows_ > 0 && i < std::min(outputs_, kMostComparedTargets); ++i) {
    PredictionSample& comparison = scores.comparisons.emplace_back();
    if (i < target_.names.size()) comparison.name = target_.names[i];
    for (std::size_t row = 0; row < compared_rows_; ++row) {
      const std::size_t pair = at(outputs_, 2 * (i * compared_rows_ + row));
      if (!std::isfinite(sums_[pair] + sums_[pair + 1])) continue;
      comparison.actual.push_back(sums_[pair] * target_.scale[i] + target_.mean[i]);
      comparison.predicted.push_back(sums_[pair + 1] * target_.scale[i] + target_.mean[i]);
    }
  }
}

double Scorer::loss(const Peers& peers) {
  peers.sum(std::span(sums_).first(kOverallSums));
  return ratio(sums_[kLoss], sums_[kWeight]);
}

Scores Scorer::scores(const Peers& peers) {
  peers.sum(sums_);
  Scores scores{.rows = std::llround(sums_[kRows]), .loss = ratio(sums_[kLoss], sums_[kWeight])};
  if (target_.task != Task::regression) {
    score_classes(scores);
    if (probability_scorer_) probability_scorer_->complete(scores, peers);
  } else {
    score_numbers(scores);
    list_comparisons(scores);
  }
  return scores;
}

void Scorer::score_classes(Scores& scores) const {
  const bool of_labels = target_.task == Task::multilabel;
  double all_hits = 0;
  double all_true_or_predicted = 0;
  double f1_sum = 0;
  double classes_met = 0;
  for (std::size_t c = 0; c < outputs_; ++c) {
    const double rows = sums_[at(c, kTrue)];
    const double predicted = sums_[at(c, kPredicted)];
    const double hits = sums_[at(c, kHits)];
    const double f1 = ratio(2 * hits, rows + predicted);
    scores.per_class.push_back({.name = target_.classes[c],
                                .rows = std::llround(rows),
                                .precision = ratio(hits, predicted),
                                .recall = ratio(hits, rows),
                                .f1 = f1});
    all_hits += hits;
    f1_sum += f1;
    all_true_or_predicted += rows + predicted;
    // As scikit-learn has it, a label counts even if it is never met.
    if (of_labels || rows + predicted > 0) ++classes_met;
    if (!has_confusion_) continue;
    std::vector<std::int64_t>& line = scores.confusion.emplace_back();
    for (std::size_t p = 0; p < outputs_; ++p) {
      line.push_back(std::llround(sums_[at(outputs_, c * outputs_ + p)]));
    }
  }
  scores.accuracy = ratio(sums_[kRightRows], sums_[kRows]);
  if (of_labels) scores.micro_f1 = ratio(2 * all_hits, all_true_or_predicted);
  scores.macro_f1 = ratio(f1_sum, classes_met);
}

void Scorer::score_numbers(Scores& scores) const {
  double squared = 0;
  double absolute = 0;
  double r2_sum = 0;
  double varying = 0;
  for (std::size_t i = 0; i < outputs_; ++i) {
    const double scale = target_.scale[i];
    squared += sums_[at(i, kSquaredError)] * scale * scale;
    absolute += sums_[at(i, kAbsoluteError)] * scale;
    const double squares = sums_[at(i, kSquaredTruth)];
    const double spread =
        squares - ratio(sums_[at(i, kTruth)] * sums_[at(i, kTruth)], sums_[kRows]);
    if (spread <= 1e-12 * squares) continue;  // R^2 means nothing for a constant.
    r2_sum += 1 - sums_[at(i, kSquaredError)] / spread;
    ++varying;
  }
  scores.rmse = std::sqrt(ratio(squared, sums_[kWeight]));
  scores.mae = ratio(absolute, sums_[kWeight]);
  if (varying > 0) scores.r2 = r2_sum / varying;
}

}  // namespace gpurun
