#include "runner/report/result_checks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

constexpr const char* kLearnMore =
    "train for longer or on more rows, change train.learning_rate, and check that the inputs can "
    "tell the target";

/// The class that every row was given, if there is one.
const ClassScore* only_answer(const Scores& scores) {
  for (std::size_t c = 0; c < scores.per_class.size(); ++c) {
    const ClassScore& score = scores.per_class[c];
    std::int64_t answered = std::accumulate(
        scores.confusion.begin(), scores.confusion.end(), std::int64_t{0},
        [c](std::int64_t sum, const std::vector<std::int64_t>& line) { return sum + line[c]; });
    if (scores.confusion.empty() && score.precision > 0) {
      answered = std::llround(score.recall * static_cast<double>(score.rows) / score.precision);
    }
    if (answered == scores.rows) return &score;
  }
  return nullptr;
}

/// A lead counts if chance would give it less than one time in twenty, or if it saves a tenth of
/// the errors, which is all that a few rows can show.
std::optional<Notice> check_against_majority(const Scores& scores) {
  const ClassScore& largest = *std::ranges::max_element(scores.per_class, {}, &ClassScore::rows);
  const auto rows = static_cast<double>(scores.rows);
  const double majority = static_cast<double>(largest.rows) / rows;
  const double accuracy = scores.accuracy.value_or(1);
  const double chance = 1.645 * std::sqrt(majority * (1 - majority) / rows);
  if (accuracy > majority + std::min(chance, (1 - majority) / 10)) return std::nullopt;
  return Notice{
      .cause = "no_better_than_majority",
      .message = fmt::format(
          "the model's accuracy of {:.4f} is {} the {:.4f} of always answering '{}'", accuracy,
          accuracy > majority ? "within chance of" : "no better than", majority, largest.name),
      .remedy = fmt::format("{}; if train.class_weights favours rare classes, go by their recall",
                            kLearnMore)};
}

/// Answering the mean has an R2 of 0. Unrelated answers exceed 3.84 / rows one time in twenty.
std::optional<Notice> check_against_mean(double r2, std::int64_t rows) {
  if (r2 > std::min(3.84 / static_cast<double>(rows), 0.05)) return std::nullopt;
  return Notice{
      .cause = "no_better_than_mean",
      .message = fmt::format(
          "with an R2 of {:.3g}, the model does no better than always answering the mean", r2),
      .remedy = kLearnMore};
}

/// A constant answer has an AUC of a half. The margin is as for the majority.
std::optional<Notice> check_labels(const Scores& scores) {
  const double chance = 1.645 / std::sqrt(3 * static_cast<double>(scores.rows));
  if (scores.auc.value_or(1) > 0.5 + std::min(chance, 0.05)) return std::nullopt;
  return Notice{
      .cause = "no_better_than_majority",
      .message = fmt::format(
          "with an AUC of {:.4f}, the model does no better than always answering the same labels",
          scores.auc.value_or(1)),
      .remedy = kLearnMore};
}

std::optional<Notice> check_learning(const Scores& scores) {
  if (scores.micro_f1) return check_labels(scores);
  if (scores.r2) return check_against_mean(*scores.r2, scores.rows);
  const auto has_all = [&](const ClassScore& score) { return score.rows == scores.rows; };
  if (scores.per_class.empty() || std::ranges::any_of(scores.per_class, has_all)) {
    return std::nullopt;
  }
  if (const ClassScore* answer = only_answer(scores)) {
    return Notice{.cause = "one_class_predicted",
                  .message = fmt::format("the model answers '{}' for all {}", answer->name,
                                         pluralize(scores.rows, "row")),
                  .remedy =
                      "train for longer, change train.learning_rate, or set train.class_weights to "
                      "balanced"};
  }
  return check_against_majority(scores);
}

}  // namespace

std::optional<Notice> check_predictions(const Scores& scores, const std::vector<Notice>& notices) {
  if (!std::isfinite(scores.loss)) {
    return Notice{
        .cause = "loss_not_finite",
        .message = "the model's loss on rows that it did not train on is not finite",
        .remedy = "try a lower train.learning_rate, and look for huge values in those rows"};
  }
  std::optional<Notice> warning = check_learning(scores);
  const auto left_out = std::ranges::find(notices, "columns_left_out", &Notice::cause);
  if (warning && left_out != notices.end()) {
    warning->remedy = fmt::format(
        "the model did not see every column ({}); if one of those tells the target, give it a type "
        "in `data.types` and list it in `data.features`, or name it in `data.text.column`",
        left_out->message);
  }
  return warning;
}

std::optional<Notice> check_importance(const TrainingOutcome& outcome,
                                       const std::vector<Notice>& warnings) {
  constexpr double kErrorLeft = 0.01;  // Of the trivial model's.
  constexpr double kRiseLeft = 0.02;   // Of all columns'.
  constexpr std::size_t kMostLeaks = 4;
  constexpr std::int64_t kFewestRows = 50;
  const auto& scores = outcome.validation;
  const auto& trivial = outcome.validation_baseline;
  if (!scores || !trivial || scores->rows < kFewestRows ||
      std::ranges::count(warnings, "target_leak", &Notice::cause) > 0) {
    return std::nullopt;
  }
  // Label smoothing and a loss of absolute errors would hide how near the answers are.
  const double left = scores->r2 ? 1 - *scores->r2 : 1 - scores->accuracy.value_or(0);
  if (!(left < kErrorLeft * (scores->r2 ? 1 : 1 - trivial->accuracy.value_or(1))))
    return std::nullopt;

  double total = 0;
  for (const ColumnImportance& column : outcome.importance) total += std::max(column.rise, 0.0);
  std::vector<std::string> names;
  double rest = total;
  for (const auto& [name, rise] : outcome.importance) {
    if (rest <= kRiseLeft * total) break;
    names.push_back(excerpt(name));
    rest -= rise;
  }
  if (names.empty() || names.size() > kMostLeaks || 3 * names.size() > outcome.importance.size())
    return std::nullopt;
  return Notice{
      .cause = "target_leak",
      .message = fmt::format(
          "{} {} the target away, which looks like a leak: the model is all but perfect ({} "
          "{:.4f}), and its other {} hardly matter",
          and_list(names), names.size() == 1 ? "alone gives" : "together give",
          scores->r2 ? "R2" : "accuracy", 1 - left,
          pluralize(std::ssize(outcome.importance) - std::ssize(names), "column")),
      .remedy =
          "list in `data.ignore` any column that is made from the target, is a part of it, or is "
          "unknown when predicting"};
}

std::vector<Notice> check_outcome(const TrainingOutcome& outcome,
                                  const std::vector<Notice>& notices,
                                  const std::vector<Notice>& warnings) {
  std::vector<Notice> found;
  if (const auto& scores = outcome.test ? outcome.test : outcome.validation) {
    if (const auto warning = check_predictions(*scores, notices)) found.push_back(*warning);
  }
  if (const auto leak = check_importance(outcome, warnings)) found.push_back(*leak);
  return found;
}

bool is_of_outcome(std::string_view cause) {
  return cause.starts_with("no_better_than_") || cause == "one_class_predicted" ||
         cause == "loss_not_finite" || cause == "target_leak";
}

std::optional<Notice> check_memory(std::int64_t planned_bytes, std::int64_t peak_bytes) {
  // Lists of operations, scores and the like are in no plan, and matter to no host.
  constexpr std::int64_t kBookkeeping = std::int64_t{16} << 20;
  if (peak_bytes <= planned_bytes + std::max(planned_bytes / 10, kBookkeeping)) return std::nullopt;
  return Notice{
      .cause = "memory_above_plan",
      .message = fmt::format(
          "a worker took {}, not the planned {}, as when a library needs more scratch memory",
          format_bytes(peak_bytes), format_bytes(planned_bytes)),
      .remedy = "if that is too much, lower resources.memory or resources.threads"};
}

}  // namespace gpurun
