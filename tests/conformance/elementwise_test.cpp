#include <fmt/core.h>

#include <algorithm>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"
#include "trainer/backend/dropout_mask.h"

namespace gpurun::conformance {
namespace {

constexpr Activation kActivations[] = {
    Activation::none, Activation::relu, Activation::leaky_relu, Activation::gelu,
    Activation::silu, Activation::tanh, Activation::sigmoid,    Activation::gelu_tanh};
// No sum is involved, so small results must be right to 1e-6.
constexpr double kScale = 0.1;

std::string describe(Activation activation, Count count) {
  return fmt::format("activation {}, {} elements", static_cast<int>(activation), count);
}

Values saved_for(Activation activation, const Values& x) {
  const bool saves_input = activation == Activation::gelu || activation == Activation::silu ||
                           activation == Activation::gelu_tanh;
  return saves_input ? x : reference::activate(activation, x);
}

/// Both signs of everything at which an exponential underflows, overflows or saturates.
Values extremes() {
  const Values sizes = rounded({0, 1e-30, 1e-8, 1e-4, 0.5, 5, 9.1, 17, 20, 44.5, 87, 88, 89, 104,
                                1e4, 1e10, 1e30, std::numeric_limits<float>::max()});
  return joined(sizes, times(sizes, -1));
}

TEST_P(Conformance, Activate) {
  for (const Activation activation : kActivations) {
    for (const Count count : {1, 7, 16, 33, 1031, 70001}) {
      SCOPED_TRACE(describe(activation, count));
      const Values x = times(draw.values(count), 8);
      const Values addend = draw.values(count);
      Trial trial(GetParam());
      const TensorId given = trial.input(x);
      const TensorId given_addend = trial.input(addend);
      const TensorId plain = trial.output(count);
      const TensorId added = trial.output(count);
      const TensorId plain_over_x = trial.state(x);
      const TensorId over_x = trial.state(x);
      const TensorId over_addend = trial.state(addend);
      trial.run({op::Activate{activation, given, {}, plain},
                 op::Activate{activation, plain_over_x, {}, plain_over_x},
                 op::Activate{activation, given, given_addend, added},
                 op::Activate{activation, over_x, given_addend, over_x},
                 op::Activate{activation, given, over_addend, over_addend}});

      const Values expected = reference::activate(activation, x);
      EXPECT_TRUE(close(trial[plain], expected, kScale));
      EXPECT_TRUE(close(trial[plain_over_x], expected, kScale));
      const Values with_addend = reference::activate(activation, plus(x, addend));
      for (const TensorId y : {added, over_x, over_addend}) {
        EXPECT_TRUE(close(trial[y], with_addend, kScale)) << "tensor " << y.index;
      }
    }
  }
}

TEST_P(Conformance, ActivateBackward) {
  for (const Activation activation : kActivations) {
    for (const Count count : {1, 7, 16, 33, 1031, 70001}) {
      SCOPED_TRACE(describe(activation, count));
      const Values x = times(draw.values(count), 8);
      const Values dy = draw.values(count);
      const Values saved = saved_for(activation, x);
      Trial trial(GetParam());
      const TensorId given_dy = trial.input(dy);
      const TensorId given_saved = trial.input(saved);
      const TensorId apart = trial.output(count);
      const TensorId over_dy = trial.state(dy);
      const TensorId over_saved = trial.state(saved);
      trial.run({op::ActivateBackward{activation, given_dy, given_saved, apart},
                 op::ActivateBackward{activation, over_dy, given_saved, over_dy},
                 op::ActivateBackward{activation, given_dy, over_saved, over_saved}});

      const Values expected = reference::activate_backward(activation, x, dy);
      for (const TensorId dx : {apart, over_dy, over_saved}) {
        EXPECT_TRUE(close(trial[dx], expected, kScale)) << "tensor " << dx.index;
      }
      const auto forward = [&](const Values& v) { return reference::activate(activation, v); };
      EXPECT_TRUE(is_gradient(trial[apart], forward, x, dy, kScale));
    }
  }
}

TEST_P(Conformance, ActivationsHoldAtExtremes) {
  const Values x = extremes();
  const Values dy = draw.values(count_of(x));
  for (const Activation activation : kActivations) {
    SCOPED_TRACE(describe(activation, count_of(x)));
    Trial trial(GetParam());
    const TensorId y = trial.output(count_of(x));
    const TensorId dx = trial.output(count_of(x));
    trial.run({op::Activate{activation, trial.input(x), {}, y},
               op::ActivateBackward{activation, trial.input(dy),
                                    trial.input(saved_for(activation, x)), dx}});
    EXPECT_TRUE(close(trial[y], reference::activate(activation, x), kScale));
    EXPECT_TRUE(close(trial[dx], reference::activate_backward(activation, x, dy), kScale));
  }
}

TEST_P(Conformance, ActivationsOtherThanReluPassNaN) {
  Values x = draw.values(35);
  x[3] = x[34] = kNaN;
  for (const Activation activation : kActivations) {
    if (activation == Activation::relu) continue;
    SCOPED_TRACE(describe(activation, count_of(x)));
    Trial trial(GetParam());
    const TensorId y = trial.output(count_of(x));
    trial.run({op::Activate{activation, trial.input(x), {}, y}});
    EXPECT_TRUE(close(trial[y], reference::activate(activation, x), kScale));
  }
}

Values dropped(const op::Dropout& o, const StepParams& params, Values x) {
  for (Count i = 0; i < count_of(x); ++i) {
    const auto column = static_cast<unsigned>(i % o.width);
    const PhiloxWords words =
        dropout_bits(params, o.layer, static_cast<unsigned>(i / o.width), column / 4);
    const unsigned bits[] = {words.x, words.y, words.z, words.w};
    x[i] = dropout_keeps(bits[column % 4], o.rate) ? x[i] / (1.0 - o.rate) : 0;
  }
  return x;
}

TEST_P(Conformance, Dropout) {
  for (const auto [rows, width] : draw.extents()) {
    op::Dropout o{.rows = rows, .width = width};
    o.rate = static_cast<float>(draw.one_of({0, 1, 1, 5, 5, 9})) / 10;
    o.layer = static_cast<unsigned>(draw.between(0, 300));
    SCOPED_TRACE(fmt::format("{} x {}, rate {}", rows, width, o.rate));
    const StepParams params{.seed = 0x123456789ABCDEF, .step = 70001, .first_position = 41};
    const Values x = draw.values(rows * width);
    const Values dy = draw.values(rows * width);
    Trial trial(GetParam());
    o.x = trial.input(x);
    o.y = trial.output(rows * width);
    op::Dropout backward = o;
    backward.x = backward.y = trial.state(dy);
    trial.run({o, backward}, {.params = params});

    const auto forward = [&](const Values& v) { return dropped(o, params, v); };
    EXPECT_TRUE(close(trial[o.y], forward(x), 0));
    EXPECT_TRUE(close(trial[backward.y], forward(dy), 0));
    EXPECT_TRUE(is_gradient(trial[backward.y], forward, x, dy));
  }
}

TEST_P(Conformance, DropoutFollowsTheControlsOfEachRun) {
  constexpr Count kRows = 100;
  constexpr Count kWidth = 101;
  Trial trial(GetParam());
  const TensorId y = trial.output(kRows * kWidth);
  trial.run({op::Dropout{kRows, kWidth, 0.25F, 2, trial.input(Values(kRows * kWidth, 1)), y}});
  const Values first = trial[y];
  // Five standard deviations.
  EXPECT_NEAR(static_cast<double>(std::ranges::count(first, 0.0)), 0.25 * kRows * kWidth, 220);

  trial.run_again({.params = {.step = 1}});
  EXPECT_FALSE(same(trial[y], first));
  trial.run_again({.params = {.seed = 1ULL << 40U}});
  EXPECT_FALSE(same(trial[y], first));
  // A worker that holds the rows from 30 on gives them the masks they had in the whole batch.
  trial.run_again({.params = {.first_position = 30}});
  EXPECT_TRUE(same(slice(trial[y], 0, 70 * kWidth), slice(first, 30 * kWidth, 70 * kWidth)));
}

TEST_P(Conformance, Zero) {
  for (const DType dtype : {DType::f32, DType::i32, DType::f64}) {
    for (const Count count : {1, 3, 65, 300007}) {
      Trial trial(GetParam());
      const TensorId y = trial.output(count, dtype);
      trial.run({op::Zero{y}});
      EXPECT_TRUE(same(trial[y], Values(count))) << count << " of " << bytes_of(dtype) << " bytes";
    }
  }
}

}  // namespace
}  // namespace gpurun::conformance
