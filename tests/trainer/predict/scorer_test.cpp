#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "trainer/predict/scorer.h"

namespace gpurun {
namespace {

template <typename T>
Records records_of(const std::vector<T>& targets) {
  return {.targets = std::as_bytes(std::span(targets))};
}

TEST(Scorer, ScoresClassesAndLeavesAbsentOnesOutOfTheMean) {
  const TargetInfo target{.classes = {"a", "b", "absent"}};
  const Objective objective;
  const std::vector<std::int32_t> truth = {0, 0, 0, 1};
  Scorer scorer(target, objective);
  scorer.add(records_of(truth), 0, std::vector<float>{1, 0, 0, 1, 0, 0});
  scorer.add(records_of(truth), 2, std::vector<float>{0, 1, 0, 0, 1, 0});
  const Scores scores = scorer.scores();
  EXPECT_EQ(scores.rows, 4);
  EXPECT_EQ(scores.accuracy, 0.75);
  EXPECT_NEAR(scores.loss, std::log(std::exp(1) + 2) - 0.75, 6e-8);  // A row's is a float.
  EXPECT_NEAR(scores.macro_f1.value_or(0), (0.8 + 2.0 / 3) / 2, 1e-12);
  EXPECT_EQ(scores.per_class[1].precision, 0.5);
  EXPECT_EQ(scores.per_class[1].recall, 1);
  EXPECT_EQ(scores.confusion[0], (std::vector<std::int64_t>{2, 1, 0}));
}

TEST(Scorer, CountsATieAsHalfAWin) {
  const TargetInfo target{.classes = {"no", "yes"}};
  const Objective objective;
  const std::vector<std::int32_t> truth = {1, 0, 1, 0, 0};
  Scorer scorer(target, objective);
  scorer.add(records_of(truth), 0, std::vector<float>{0, 2, 0, 1, 0, 1, 0, 1, 0, -1});
  const Scores scores = scorer.scores();
  EXPECT_DOUBLE_EQ(scores.auc.value_or(0), (3 + 2) / 6.0);
  EXPECT_DOUBLE_EQ(scores.average_precision.value_or(0), (1 + 2.0 / 4) / 2);
}

TEST(Scorer, RanksNothingAfterAnOutputThatIsNoNumber) {
  const TargetInfo target{.classes = {"no", "yes"}};
  const Objective objective;
  const std::vector<std::int32_t> truth = {1, 0, 1};
  Scorer scorer(target, objective);
  scorer.add(records_of(truth), 0, std::vector<float>{0, NAN, 0, 1, 0, 2});
  const Scores scores = scorer.scores();
  EXPECT_FALSE(scores.auc);
  EXPECT_TRUE(scores.calibration.empty());
}

TEST(Scorer, ReportsRegressionInTheTargetsUnits) {
  const TargetInfo target{.task = Task::regression, .mean = {500}, .scale = {10}};
  const Objective objective{.loss = LossKind::mse};
  const std::vector<float> truth = {-1, 1, 3, 5};
  Scorer scorer(target, objective);
  scorer.add(records_of(truth), 0, std::vector<float>{-1, 1, 3, 3});
  const Scores scores = scorer.scores();
  EXPECT_EQ(scores.loss, 1);
  EXPECT_EQ(scores.rmse, 10);
  EXPECT_EQ(scores.mae, 5);
  EXPECT_NEAR(scores.r2.value_or(0), 1 - 4.0 / 20, 1e-12);
}

TEST(Scorer, HasNoR2ForAConstantTarget) {
  const TargetInfo target{.task = Task::regression, .mean = {0}, .scale = {1}};
  const Objective objective{.loss = LossKind::mae};
  const std::vector<float> truth = {0.1F, 0.1F, 0.1F};
  Scorer scorer(target, objective);
  scorer.add(records_of(truth), 0, std::vector<float>{0, 0, 0});
  EXPECT_FALSE(scorer.scores().r2);
}

}  // namespace
}  // namespace gpurun
