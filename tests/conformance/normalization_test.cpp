#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tests/conformance/reference.h"
#include "tests/conformance/trial.h"

namespace gpurun::conformance {
namespace {

/// Random operands for either kind of normalisation.
struct Operands {
  Operands(Draw& draw, Extent extent)
      : cells(extent.rows),
        channels(extent.columns),
        // Each channel has its own mean and deviation.
        x(rounded(
            reference::scale_by(draw.values(extent.count()), times(draw.positive(channels), 2)))),
        scale(times(draw.values(channels), 2)),
        shift(draw.values(channels)),
        dy(draw.values(extent.count())) {
    x = rounded(reference::add_bias(x, draw.values(channels)));
  }

  [[nodiscard]] std::string describe() const { return fmt::format("{} x {}", cells, channels); }

  Count cells, channels;
  Values x, scale, shift, dy;
};

/// Rounding x or its mean moves the result by so many times more, at the smallest deviation.
double amplification(const Values& statistics) {
  return std::max(1.0, *std::ranges::max_element(statistics));
}

Values moments_of(const Values& x, Count channels) {
  const Count cells = count_of(x) / channels;
  return joined(joined(reference::column_sum(x, channels),
                       reference::column_sum(reference::scale_by(x, x), channels)),
                {static_cast<double>(cells)});
}

/// The operations of one rank's forward pass; returns `y`.
Values run_batch_norm(const BackendFactory& backend, const Operands& in) {
  Trial trial(backend);
  const TensorId x = trial.input(in.x);
  const TensorId sums = trial.output(2 * in.channels + 1, DType::f64);
  const TensorId statistics = trial.output(2 * in.channels);
  const TensorId y = trial.output(count_of(in.x));
  trial.run({op::Moments{in.cells, in.channels, x, sums},
             op::Statistics{in.channels, sums, trial.state(Values(in.channels, 0)),
                            trial.state(Values(in.channels, 1)), statistics},
             op::Normalize{in.cells,
                           in.channels,
                           false,
                           x,
                           statistics,
                           trial.input(in.scale),
                           trial.input(in.shift),
                           {},
                           y}});
  EXPECT_TRUE(close(trial[sums], moments_of(in.x, in.channels), sum_scale(in.cells)));
  return trial[y];
}

TEST_P(Conformance, BatchNorm) {
  for (const Extent extent : draw.extents()) {
    const Operands in(draw, extent);
    SCOPED_TRACE(in.describe());
    EXPECT_TRUE(close(run_batch_norm(GetParam(), in),
                      reference::batch_norm(in.x, in.scale, in.shift),
                      amplification(reference::batch_statistics(in.x, in.channels))));
  }
}

TEST_P(Conformance, Statistics) {
  for (const Count cells : {0, 1, 2, 37}) {
    for (const Count channels : {1, 17, 130}) {
      SCOPED_TRACE(fmt::format("{} x {}", cells, channels));
      const Values x = draw.values(cells * channels);
      Values mean = draw.values(channels);
      Values variance = draw.positive(channels);
      Trial trial(GetParam());
      const op::Statistics o{channels, trial.input(moments_of(x, channels), DType::f64),
                             trial.state(mean), trial.state(variance), trial.output(2 * channels)};
      trial.run({o});

      if (cells > 0) {
        const Values expected = reference::batch_statistics(x, channels);
        EXPECT_TRUE(close(trial[o.statistics], expected));
        const auto n = static_cast<double>(cells);
        for (Count c = 0; c < channels; ++c) {
          mean[c] += op::kBatchNormMomentum * (expected[c] - mean[c]);
          if (cells == 1) continue;
          const double biased = std::pow(expected[channels + c], -2) - op::kNormEpsilon;
          variance[c] += op::kBatchNormMomentum * (biased * n / (n - 1) - variance[c]);
        }
      }
      EXPECT_TRUE(close(trial[o.running_mean], mean, 0.1));
      EXPECT_TRUE(close(trial[o.running_variance], variance, 0.1));
    }
  }
}

TEST_P(Conformance, StatisticsWithoutSumsAreTheRunningOnes) {
  for (const Count channels : kWidths) {
    const Values mean = draw.values(channels);
    Values variance = draw.positive(channels);
    variance.back() = 0;
    Trial trial(GetParam());
    const TensorId statistics = trial.output(2 * channels);
    trial.run({op::Statistics{channels, {}, trial.input(mean), trial.input(variance), statistics}});

    for (double& value : variance) value = 1 / std::sqrt(value + op::kNormEpsilon);
    EXPECT_TRUE(close(trial[statistics], joined(mean, variance), 0)) << channels << " channels";
  }
}

TEST_P(Conformance, Normalize) {
  for (const Extent extent : draw.extents()) {
    const Operands in(draw, extent);
    const Values mean = draw.values(in.channels);
    const Values statistics = joined(mean, draw.positive(in.channels));
    const Values plain = reference::add_bias(
        reference::scale_by(reference::standardize(in.x, statistics), in.scale), in.shift);
    for (const bool relu : {false, true}) {
      for (const bool added : {false, true}) {
        SCOPED_TRACE(fmt::format("{}, relu {}, addend {}", in.describe(), relu, added));
        const Values addend = draw.values_if(added, extent.count());
        Trial trial(GetParam());
        const TensorId y = trial.output(extent.count());
        trial.run(
            {op::Normalize{in.cells, in.channels, relu, trial.input(in.x), trial.input(statistics),
                           trial.input(in.scale), trial.input(in.shift), trial.input(addend), y}});
        const Activation activation = relu ? Activation::relu : Activation::none;
        EXPECT_TRUE(close(trial[y], reference::activate(activation, plus(plain, addend))));
      }
    }
  }
}

/// The results of either kind's backward pass. The parameters' may accumulate.
struct GradientTensors {
  GradientTensors(Trial& trial, Draw& draw, const Operands& in)
      : accumulate(draw.coin()),
        held_scale(draw.values_if(accumulate, in.channels)),
        held_shift(draw.values_if(accumulate, in.channels)),
        dx(trial.output(count_of(in.x))),
        dscale(trial.output_onto(held_scale, in.channels)),
        dshift(trial.output_onto(held_shift, in.channels)) {}

  [[nodiscard]] reference::Gradients read(const Trial& trial) const {
    return {trial[dx], minus(trial[dscale], held_scale), minus(trial[dshift], held_shift)};
  }

  bool accumulate;
  Values held_scale, held_shift;
  TensorId dx, dscale, dshift;
};

void expect_gradients(const reference::Gradients& actual, const reference::Gradients& expected,
                      Values (*forward)(const Values&, const Values&, const Values&),
                      const Operands& in, double scale) {
  const auto by_x = [&](const Values& v) { return forward(v, in.scale, in.shift); };
  const auto by_scale = [&](const Values& v) { return forward(in.x, v, in.shift); };
  const auto by_shift = [&](const Values& v) { return forward(in.x, in.scale, v); };
  const double summed = std::max(scale, sum_scale(in.cells));
  EXPECT_TRUE(close(actual.dx, expected.dx, scale));
  EXPECT_TRUE(close(actual.dweights, expected.dweights, summed));
  EXPECT_TRUE(close(actual.dbias, expected.dbias, summed));
  EXPECT_TRUE(is_gradient(actual.dx, by_x, in.x, in.dy, scale));
  EXPECT_TRUE(is_gradient(actual.dweights, by_scale, in.scale, in.dy, summed));
  EXPECT_TRUE(is_gradient(actual.dbias, by_shift, in.shift, in.dy, summed));
}

TEST_P(Conformance, BatchNormBackward) {
  for (const Extent extent : draw.extents()) {
    const Operands in(draw, extent);
    SCOPED_TRACE(in.describe());
    const Values statistics = reference::batch_statistics(in.x, in.channels);
    Trial trial(GetParam());
    const GradientTensors out(trial, draw, in);
    const TensorId x = trial.input(in.x);
    const TensorId dy = trial.input(in.dy);
    const TensorId given = trial.input(statistics);
    const TensorId scale = trial.input(in.scale);
    const TensorId sums = trial.output(2 * in.channels + 1, DType::f64);
    // As one of several ranks: a part of the cells, with the sums of all; and in place.
    const Count part = (in.cells + 1) / 2;
    const TensorId x_part = trial.input(slice(in.x, 0, part * in.channels));
    const TensorId dy_part = trial.state(slice(in.dy, 0, part * in.channels));
    trial.run(
        {op::GradientMoments{in.cells, in.channels, out.accumulate, x, dy, given, sums, out.dscale,
                             out.dshift},
         op::NormalizeBackward{in.cells, in.channels, x, dy, given, scale, sums, out.dx},
         op::NormalizeBackward{part, in.channels, x_part, dy_part, given, scale, sums, dy_part}});

    const auto expected = reference::batch_norm_backward(in.x, in.scale, in.dy);
    const double gain = amplification(statistics);
    expect_gradients(out.read(trial), expected, reference::batch_norm, in, gain);
    const Values totals =
        joined(joined(expected.dbias, expected.dweights), {static_cast<double>(in.cells)});
    EXPECT_TRUE(close(trial[sums], totals, std::max(gain, sum_scale(in.cells))));
    EXPECT_TRUE(close(trial[dy_part], slice(expected.dx, 0, part * in.channels), gain));
  }
}

// A GPU does the two in one pass.
TEST_P(Conformance, GradientMomentsOfAReluGradient) {
  for (const Extent extent : {Extent{37, 17}, Extent{1301, 36}}) {
    const Operands in(draw, extent);
    SCOPED_TRACE(in.describe());
    const Values y = reference::activate(Activation::relu, draw.values(extent.count()));
    const Values statistics = reference::batch_statistics(in.x, in.channels);
    Trial trial(GetParam());
    const GradientTensors out(trial, draw, in);
    trial.run(
        {op::ActivateBackward{Activation::relu, trial.input(in.dy), trial.input(y), out.dx},
         op::GradientMoments{in.cells, in.channels, out.accumulate, trial.input(in.x), out.dx,
                             trial.input(statistics), trial.output(2 * in.channels + 1, DType::f64),
                             out.dscale, out.dshift}});
    const Values dy = reference::activate_backward(Activation::relu, y, in.dy);
    const auto expected = reference::batch_norm_backward(in.x, in.scale, dy);
    const auto actual = out.read(trial);
    EXPECT_TRUE(same(actual.dx, dy));
    EXPECT_TRUE(close(actual.dweights, expected.dweights, sum_scale(in.cells)));
    EXPECT_TRUE(close(actual.dbias, expected.dbias, sum_scale(in.cells)));
  }
}

/// Checks the forward pass's statistics, and returns `y`.
Values run_layer_norm(const BackendFactory& backend, const Operands& in) {
  Trial trial(backend);
  const TensorId y = trial.output(count_of(in.x));
  const TensorId statistics = trial.output(2 * in.cells);
  trial.run({op::LayerNorm{in.cells, in.channels, trial.input(in.x), trial.input(in.scale),
                           trial.input(in.shift), y, statistics}});
  EXPECT_TRUE(close(trial[statistics], reference::layer_statistics(in.x, in.channels)));
  return trial[y];
}

TEST_P(Conformance, LayerNorm) {
  for (const Extent extent : draw.extents()) {
    const Operands in(draw, extent);
    SCOPED_TRACE(in.describe());
    EXPECT_TRUE(close(run_layer_norm(GetParam(), in),
                      reference::layer_norm(in.x, in.scale, in.shift),
                      amplification(reference::layer_statistics(in.x, in.channels))));
  }
}

TEST_P(Conformance, LayerNormBackward) {
  for (const Extent extent : draw.extents()) {
    const Operands in(draw, extent);
    SCOPED_TRACE(in.describe());
    const Values statistics = reference::layer_statistics(in.x, in.channels);
    Trial trial(GetParam());
    const GradientTensors out(trial, draw, in);
    trial.run({op::LayerNormBackward{in.cells, in.channels, out.accumulate, trial.input(in.x),
                                     trial.input(in.dy), trial.input(statistics),
                                     trial.input(in.scale), out.dx, out.dscale, out.dshift}});
    expect_gradients(out.read(trial), reference::layer_norm_backward(in.x, in.scale, in.dy),
                     reference::layer_norm, in, amplification(statistics));
  }
}

Values rms_norm(Values x, const Values& scale, const Values& /*shift*/) {
  const Count channels = count_of(scale);
  for (Count start = 0; start < count_of(x); start += channels) {
    double squares = 0;
    for (Count c = 0; c < channels; ++c) squares += x[start + c] * x[start + c];
    const double root = std::sqrt(squares / static_cast<double>(channels) + op::kNormEpsilon);
    for (Count c = 0; c < channels; ++c) x[start + c] *= scale[c] / root;
  }
  return x;
}

TEST_P(Conformance, RmsNorm) {
  for (const Extent extent : {Extent{1, 2}, Extent{19, 17}, Extent{130, 64}, Extent{3, 2100}}) {
    const Operands in(draw, extent);
    SCOPED_TRACE(in.describe());
    Trial trial(GetParam());
    const GradientTensors out(trial, draw, in);
    const TensorId x = trial.input(in.x);
    const TensorId scale = trial.input(in.scale);
    const TensorId y = trial.output(extent.count());
    const TensorId statistics = trial.output(2 * in.cells);
    trial.run(
        {op::LayerNorm{in.cells, in.channels, x, scale, {}, y, statistics, op::kNormEpsilon, false},
         op::LayerNormBackward{in.cells, in.channels, out.accumulate, x, trial.input(in.dy),
                               statistics, scale, out.dx, out.dscale, out.dshift, false}});
    EXPECT_TRUE(close(trial[y], rms_norm(in.x, in.scale, {})));
    const auto by_x = [&](const Values& v) { return rms_norm(v, in.scale, {}); };
    const auto by_scale = [&](const Values& v) { return rms_norm(in.x, v, {}); };
    const reference::Gradients actual = out.read(trial);
    EXPECT_TRUE(is_gradient(actual.dx, by_x, in.x, in.dy, amplification(trial[statistics])));
    EXPECT_TRUE(is_gradient(actual.dweights, by_scale, in.scale, in.dy, sum_scale(in.cells)));
  }
}

TEST_P(Conformance, NormalizationTakesItsEpsilon) {
  // The variance is 1, so that an epsilon of 3 halves the values.
  Trial trial(GetParam());
  const TensorId x = trial.input({-1, 1, -1, 1});
  const TensorId ones = trial.input({1, 1, 1, 1});
  const TensorId zeros = trial.input({0, 0, 0, 0});
  const TensorId sums = trial.output(3, DType::f64);
  const op::Statistics running{4, {}, zeros, ones, trial.output(8), 3};
  const op::Statistics batch{1, sums, trial.state({0}), trial.state({1}), trial.output(2), 3};
  const op::LayerNorm layer{1, 4, x, ones, zeros, trial.output(4), trial.output(2), 3};
  trial.run({running, op::Moments{4, 1, x, sums}, batch, layer});
  EXPECT_TRUE(close(trial[running.statistics], {0, 0, 0, 0, 0.5, 0.5, 0.5, 0.5}));
  EXPECT_TRUE(close(trial[batch.statistics], {0, 0.5}));
  EXPECT_TRUE(close(trial[layer.y], {-0.5, 0.5, -0.5, 0.5}));
}

// A variance taken in float32 as the mean square less the squared mean loses three digits here.
TEST_P(Conformance, NormalizationSurvivesAMeanFarFromZero) {
  Operands in(draw, {1031, 33});
  in.x = rounded(plus(in.x, Values(in.x.size(), 100)));
  EXPECT_TRUE(
      close(run_batch_norm(GetParam(), in), reference::batch_norm(in.x, in.scale, in.shift), 10));
  EXPECT_TRUE(
      close(run_layer_norm(GetParam(), in), reference::layer_norm(in.x, in.scale, in.shift), 10));
}

TEST_P(Conformance, NormalizationKeepsNaNToItsChannelOrCell) {
  Operands in(draw, {19, 17});
  in.x[5 * 17 + 16] = kNaN;
  EXPECT_TRUE(
      close(run_batch_norm(GetParam(), in), reference::batch_norm(in.x, in.scale, in.shift)));
  EXPECT_TRUE(
      close(run_layer_norm(GetParam(), in), reference::layer_norm(in.x, in.scale, in.shift)));
}

}  // namespace
}  // namespace gpurun::conformance
