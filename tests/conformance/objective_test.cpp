#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"

namespace gpurun::conformance {
namespace {

constexpr LossKind kRegressionLosses[] = {LossKind::mse, LossKind::mae, LossKind::huber};
constexpr float kLossScale = 0.375F;

/// The operands of a loss.
struct LossCase {
  LossKind kind = LossKind::cross_entropy;
  Extent extent;
  Values x, targets, class_weights;
  float label_smoothing = 0;
  bool accumulate = false;

  [[nodiscard]] reference::Scored score(const Values& at) const {
    if (kind == LossKind::binary_cross_entropy) return reference::binary_cross_entropy(at, targets);
    if (kind != LossKind::cross_entropy) return reference::regression_loss(kind, at, targets);
    return reference::cross_entropy(at, targets, class_weights, label_smoothing);
  }
  [[nodiscard]] std::string describe() const {
    return fmt::format("loss {}, {} x {}, weights {}, smoothing {}, accumulate {}",
                       static_cast<int>(kind), extent.rows, extent.columns, !class_weights.empty(),
                       label_smoothing, accumulate);
  }
};

struct LossResult {
  Values dx, step_totals;
};

LossResult run_loss(const BackendFactory& backend, const LossCase& c, const Values& held = {}) {
  Trial trial(backend);
  const TensorId dx = trial.output(c.extent.count());
  const TensorId step_totals = trial.output_onto(held, kStepTotalsFloats);
  const DType targets = c.kind == LossKind::cross_entropy ? DType::i32 : DType::f32;
  trial.run({op::Loss{c.kind, c.extent.rows, c.extent.columns, c.label_smoothing, c.accumulate,
                      trial.input(c.x), trial.input(c.targets, targets),
                      trial.input(c.class_weights), dx, step_totals}},
            {.params = {.loss_scale = kLossScale}});
  return {trial[dx], trial[step_totals]};
}

/// Checks the gradient and the totals against the reference, and returns the gradient.
Values check_loss(const BackendFactory& backend, const LossCase& c) {
  SCOPED_TRACE(c.describe());
  const Values held = c.accumulate ? Values{2.5, 7, 1} : Values{};
  const LossResult result = run_loss(backend, c, held);
  const reference::Scored expected = c.score(c.x);
  const Values step_totals = plus({expected.loss * kLossScale, expected.correct, 0}, held);
  EXPECT_TRUE(close(result.dx, times(expected.dx, kLossScale), 0.1));
  EXPECT_TRUE(close(result.step_totals, step_totals));
  EXPECT_EQ(result.step_totals[1], step_totals[1]);
  return result.dx;
}

void check_loss_and_differences(const BackendFactory& backend, const LossCase& c) {
  const auto forward = [&](const Values& v) { return Values{c.score(v).loss}; };
  // The difference of two totals carries the rounding of a total.
  const double scale = std::max(0.1, c.score(c.x).loss * 1e-3);
  EXPECT_TRUE(is_gradient(check_loss(backend, c), forward, c.x, {kLossScale}, scale))
      << c.describe();
}

TEST_P(Conformance, CrossEntropy) {
  for (const Extent extent : draw.extents()) {
    for (const bool weighted : {false, true}) {
      for (const float smoothing : {0.0F, 0.2F}) {
        check_loss_and_differences(GetParam(),
                                   {.extent = extent,
                                    .x = times(draw.values(extent.count()), 4),
                                    .targets = draw.integers(extent.rows, 0, extent.columns - 1),
                                    .class_weights = draw.positive(weighted ? extent.columns : 0),
                                    .label_smoothing = smoothing,
                                    .accumulate = draw.coin()});
      }
    }
  }
}

TEST_P(Conformance, CrossEntropyCountsTheFirstOfEqualClasses) {
  for (const Count classes : {2, 3, 17, 40}) {
    check_loss(GetParam(), {.extent = {211, classes},
                            .x = draw.integers(211 * classes, 0, 1),
                            .targets = draw.integers(211, 0, 1)});
  }
}

TEST_P(Conformance, CrossEntropyHoldsAtExtremes) {
  const Values rows[] = {{1e4, -1e4, 0}, {-1e4, -10001, -10002}, {200, 201, 89},
                         {0, -88, -104}, {1e30, 0, -1e30},       {1e30, 1e30, 1e30}};
  for (const Values& row : rows) {
    for (const double label : {0, 1, 2}) {
      for (const float smoothing : {0.0F, 0.1F}) {
        SCOPED_TRACE(fmt::format("logits {} {} {}, class {}", row[0], row[1], row[2], label));
        check_loss(GetParam(), {.extent = {1, 3},
                                .x = rounded(row),
                                .targets = {label},
                                .class_weights = {0, 1, 2},
                                .label_smoothing = smoothing});
      }
    }
  }
}

TEST_P(Conformance, RegressionLosses) {
  for (const LossKind kind : kRegressionLosses) {
    for (const Extent extent : draw.extents()) {
      check_loss_and_differences(GetParam(), {.kind = kind,
                                              .extent = extent,
                                              .x = times(draw.values(extent.count()), 2),
                                              .targets = draw.values(extent.count()),
                                              .accumulate = draw.coin()});
    }
  }
}

TEST_P(Conformance, RegressionLossesHoldAtKinksAndExtremes) {
  for (const LossKind kind : kRegressionLosses) {
    check_loss(GetParam(), {.kind = kind, .extent = {3, 1}, .x = {2, 3, 1}, .targets = {2, 2, 2}});
    check_loss(GetParam(),
               {.kind = kind, .extent = {1, 2}, .x = rounded({1e15, -1e15}), .targets = {0, 1}});
  }
}

// The training loop learns of divergence from the totals alone.
TEST_P(Conformance, BinaryCrossEntropy) {
  constexpr LossKind kKind = LossKind::binary_cross_entropy;
  for (const Extent extent : draw.extents()) {
    check_loss_and_differences(GetParam(), {.kind = kKind,
                                            .extent = extent,
                                            .x = times(draw.values(extent.count()), 4),
                                            .targets = draw.integers(extent.count(), 0, 1),
                                            .accumulate = draw.coin()});
  }
  for (const double x : {0.0, 17.0, -17.0, 104.0, -104.0, 1e30, -1e30}) {
    check_loss(GetParam(),
               {.kind = kKind, .extent = {1, 2}, .x = rounded({x, x}), .targets = {0, 1}});
  }
}

TEST_P(Conformance, ANonFiniteOutputGivesANonFiniteLoss) {
  for (const double bad : {kNaN, std::numeric_limits<double>::infinity()}) {
    for (const LossKind kind : {LossKind::cross_entropy, LossKind::mse, LossKind::mae,
                                LossKind::huber, LossKind::binary_cross_entropy}) {
      for (const Count at : {0, 7, 14}) {
        LossCase c{.kind = kind, .extent = {5, 3}, .x = draw.values(15)};
        c.targets = Values(kind == LossKind::cross_entropy ? 5 : 15, 0);
        c.x[at] = bad;
        EXPECT_FALSE(std::isfinite(run_loss(GetParam(), c).step_totals[0]))
            << c.describe() << ", " << bad << " at " << at;
      }
    }
  }
}

// Scores are two words a row: the loss, and the predicted class.
TEST_P(Conformance, ScoreOfClasses) {
  constexpr Count kEarlier = 3;
  for (const auto [rows, classes] : draw.extents()) {
    const float smoothing = draw.coin() ? 0.2F : 0;
    SCOPED_TRACE(fmt::format("{} x {}, smoothing {}", rows, classes, smoothing));
    const Values x = draw.coin() ? draw.integers(rows * classes, 0, 2)  // With ties.
                                 : times(draw.values(rows * classes), 4);
    const Values targets = draw.integers(rows, 0, classes - 1);
    const Values weights = draw.positive(draw.coin() ? classes : 0);
    Trial trial(GetParam());
    const TensorId scores = trial.state(Values(2 * (kEarlier + rows), 7), DType::i32);
    trial.run({op::Score{LossKind::cross_entropy, rows, classes, smoothing, trial.input(x),
                         trial.input(targets, DType::i32), trial.input(weights), scores}},
              {.params = {.first_position = kEarlier}});

    const Values words = trial[scores];
    EXPECT_TRUE(same(slice(words, 0, 2 * kEarlier), Values(2 * kEarlier, 7)));
    for (Count row = 0; row < rows; ++row) {
      const Values own = slice(x, row * classes, classes);
      const Values score = slice(words, 2 * (kEarlier + row), 2);
      ASSERT_TRUE(close({std::bit_cast<float>(static_cast<std::int32_t>(score[0]))},
                        {reference::cross_entropy(own, {targets[row]}, weights, smoothing).loss}));
      ASSERT_EQ(score[1], std::ranges::max_element(own) - own.begin());
    }
  }
}

TEST_P(Conformance, ScoreOfAnOutputThatIsNotANumberNamesAClass) {
  for (const Values& x : {Values(19, kNaN), joined(draw.values(18), {kNaN})}) {
    Trial trial(GetParam());
    const TensorId scores = trial.output(2, DType::i32);
    trial.run({op::Score{LossKind::cross_entropy,
                         1,
                         19,
                         0,
                         trial.input(x),
                         trial.input({4}, DType::i32),
                         {},
                         scores}});
    const Values words = trial[scores];
    EXPECT_TRUE(std::isnan(std::bit_cast<float>(static_cast<std::int32_t>(words[0]))));
    EXPECT_TRUE(words[1] >= 0 && words[1] < 19) << words[1];
  }
}

TEST_P(Conformance, ScoreOfNumbersKeepsTheOutputs) {
  for (const Extent extent : {Extent{1, 1}, Extent{67, 3}, Extent{5, 130}}) {
    const Values x = draw.values(extent.count());
    const Values earlier = draw.values(2 * extent.columns);
    Trial trial(GetParam());
    const TensorId scores = trial.state(joined(earlier, Values(x.size())));
    trial.run({op::Score{LossKind::huber,
                         extent.rows,
                         extent.columns,
                         0,
                         trial.input(x),
                         trial.input(draw.values(extent.count())),
                         {},
                         scores}},
              {.params = {.first_position = 2}});
    EXPECT_TRUE(same(trial[scores], joined(earlier, x)));
  }
}

TEST_P(Conformance, Vote) {
  Trial trial(GetParam());
  const TensorId step_totals = trial.state({2.5, 7, 3});
  trial.run({op::Vote{step_totals}}, {.params = {.votes = 1}});
  EXPECT_TRUE(same(trial[step_totals], {2.5, 7, 1}));
  trial.run_again({});
  EXPECT_TRUE(same(trial[step_totals], {2.5, 7, 0}));
}

double squared_norm(const Values& x) {
  return reference::column_sum(reference::scale_by(x, x), 1)[0];
}

TEST_P(Conformance, SquaredNorm) {
  for (const Count count : {1, 7, 64, 1031, 300007}) {
    // The squares of the larger values lie beyond float32.
    for (const double size : {1.0, 0x1p80}) {
      const Values x = times(draw.values(count), size);
      Trial trial(GetParam());
      const TensorId y = trial.output(1, DType::f64);
      trial.run({op::SquaredNorm{trial.input(x), y}});
      EXPECT_TRUE(close(trial[y], {squared_norm(x)}, 0)) << count << " values up to " << size;
    }
  }
}

// A large `eps` shows where it is added.
constexpr OptimizerConfig kRules[] = {
    {.kind = OptimizerKind::sgd},
    {.kind = OptimizerKind::sgd, .weight_decay = 0.1},
    {.kind = OptimizerKind::sgd, .momentum = 0.9},
    {.kind = OptimizerKind::sgd, .momentum = 0.8, .nesterov = true, .weight_decay = 0.1},
    {.kind = OptimizerKind::adam},
    {.kind = OptimizerKind::adam, .weight_decay = 0.1, .beta1 = 0.7, .beta2 = 0.9, .eps = 0.1},
    {.kind = OptimizerKind::adamw, .weight_decay = 0.1},
    {.kind = OptimizerKind::adamw, .weight_decay = 0.1, .rate_scale = 0.25F},
    {.kind = OptimizerKind::rmsprop, .beta2 = 0.99},
    {.kind = OptimizerKind::rmsprop,
     .momentum = 0.9,
     .weight_decay = 0.1,
     .beta2 = 0.9,
     .eps = 0.1},
};

void check_update(const BackendFactory& backend, const OptimizerConfig& rule, int step,
                  float clip_norm, const Values& gradients, reference::OptimizerState state) {
  SCOPED_TRACE(fmt::format("rule {}, step {}, {} weights, clip_norm {}", &rule - kRules, step,
                           gradients.size(), clip_norm));
  if (!rule.has_first_moment()) state.first_moment.clear();
  if (!rule.has_second_moment()) state.second_moment.clear();
  const double squares = squared_norm(gradients);
  const StepParams params{
      .learning_rate = 0.125F,
      .first_correction = static_cast<float>(1 / (1 - std::pow(rule.beta1, step))),
      .second_correction = static_cast<float>(1 / std::sqrt(1 - std::pow(rule.beta2, step)))};
  Trial trial(backend);
  const op::Update o{rule,
                     clip_norm,
                     trial.input(gradients),
                     clip_norm > 0 ? trial.input({squares}, DType::f64) : TensorId{},
                     trial.state(state.weights),
                     trial.state(state.first_moment),
                     trial.state(state.second_moment)};
  trial.run({o}, {.params = params});

  const double clip = clip_norm > 0 ? std::min(1.0, clip_norm / (std::sqrt(squares) + 1e-6)) : 1;
  const auto expected = reference::update(rule, params.learning_rate * rule.rate_scale, step,
                                          times(gradients, clip), state);
  EXPECT_TRUE(close(trial[o.weights], expected.weights, 0.1));
  EXPECT_TRUE(close(trial[o.first_moment], expected.first_moment, 0.1));
  EXPECT_TRUE(close(trial[o.second_moment], expected.second_moment, 1e-6));
}

TEST_P(Conformance, Update) {
  for (const OptimizerConfig& rule : kRules) {
    for (const Count count : {1, 17, 1031, 70001}) {
      // No clipping; a limit that bites; and one that does not.
      for (const float clip_norm : {0.0F, 0.25F, 1000.0F}) {
        const Values gradients = draw.values(count);
        check_update(GetParam(), rule, static_cast<int>(draw.one_of({2, 10, 5000})), clip_norm,
                     gradients, {draw.values(count), draw.values(count), draw.positive(count)});
      }
    }
  }
}

// The gaps between the parameters in their flat buffer are zeros, and must stay so.
TEST_P(Conformance, UpdateFromRest) {
  for (const OptimizerConfig& rule : kRules) {
    const Values gradients = joined(draw.values(33), Values(31));
    const Values weights = joined(draw.values(33), Values(31));
    check_update(GetParam(), rule, 1, 0, gradients, {weights, Values(64), Values(64)});
    check_update(GetParam(), rule, 1, 1, Values(64), {weights, Values(64), Values(64)});
  }
}

}  // namespace
}  // namespace gpurun::conformance
