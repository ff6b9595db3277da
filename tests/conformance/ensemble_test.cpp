#include <algorithm>
#include <cmath>

#include "tests/conformance/trial.h"

namespace gpurun::conformance {
namespace {

Values binned_reference(const op::BinnedInputs& in, const Values& x, const Values& knots,
                        const Values& gates) {
  const Count all = in.numbers * in.bins;
  Values y;
  for (Count row = 0; row < in.rows; ++row) {
    for (Count i = 0; i < in.width; ++i) {
      const double value = x[row * in.width + i];
      y.push_back(gates[i] * (i < in.numbers ? value / std::hypot(1, value / 3) : value));
    }
    for (Count bin = 0; bin < all; ++bin) {
      const double rise = (x[row * in.width + bin / in.bins] - knots[bin]) * knots[all + bin];
      y.push_back(gates[bin / in.bins] * (std::clamp(rise, 0.0, 1.0) - knots[2 * all + bin]));
    }
  }
  return y;
}

TEST_P(Conformance, BinsAndTheirGates) {
  constexpr float kPenalty = 0.25F;
  constexpr float kLossScale = 0.125F;
  const op::BinnedInputs shapes[] = {
      {1, 1, 1, 2}, {5, 9, 0, 0}, {33, 7, 7, 0}, {130, 20, 3, 17}, {300, 300, 40, 6}};
  for (op::BinnedInputs in : shapes) {
    SCOPED_TRACE(testing::Message() << in.rows << " x " << in.width << ", " << in.bins << " bins");
    const Values x = times(draw.values(in.rows * in.width), 4);
    const Values knots = draw.values(3 * in.numbers * in.bins);
    const Values gates = draw.values(in.width);
    const Values dy = draw.values(in.rows * in.features());
    const Values held = draw.values_if(draw.coin(), in.width);
    Trial trial(GetParam());
    in.x = trial.input(x);
    in.knots = trial.input(knots);
    in.gates = trial.input(gates);
    const op::Bins forward{in, trial.output(count_of(dy))};
    const op::BinsBackward backward{in, kPenalty, !held.empty(), trial.input(dy),
                                    trial.output_onto(held, in.width)};
    trial.run({forward, backward}, {.params = {.loss_scale = kLossScale}});

    const auto by_gates = [&](const Values& g) { return binned_reference(in, x, knots, g); };
    EXPECT_TRUE(close(trial[forward.y], by_gates(gates)));
    Values pull;
    for (const double gate : gates)
      pull.push_back(std::copysign(kPenalty * kLossScale * static_cast<double>(in.rows), gate));
    EXPECT_TRUE(is_gradient(minus(trial[backward.dgates], plus(pull, held)), by_gates, gates, dy,
                            sum_scale(in.rows * (1 + in.bins))));
  }
}

Values averaged_reference(const op::Average& o, Values x) {
  for (Count first = 0; o.kind == Averaging::probabilities && first < count_of(x);
       first += o.outputs) {
    double total = 0;
    for (Count c = first; c < first + o.outputs; ++c) total += std::exp(x[c]);
    for (Count c = first; c < first + o.outputs; ++c) x[c] = std::exp(x[c]) / total;
  }
  Values y(o.rows * o.outputs);
  for (Count at = 0; at < count_of(x); ++at) {
    y[at / (o.members * o.outputs) * o.outputs + at % o.outputs] +=
        x[at] / static_cast<double>(o.members);
  }
  for (double& value : y) {
    if (o.kind == Averaging::probabilities) value = std::log(value);
    if (o.kind == Averaging::logarithms) value = o.mean * std::expm1(value);
  }
  return y;
}

TEST_P(Conformance, AverageOfMembers) {
  for (const Averaging kind : {Averaging::plain, Averaging::probabilities, Averaging::logarithms}) {
    for (const Count members : {1, 4, 7}) {
      op::Average o{kind, draw.one_of({1, 37, 600}), members, draw.width(), 0.75F};
      const Values x = times(draw.values(o.rows * members * o.outputs), 4);
      Trial trial(GetParam());
      o.x = trial.input(x);
      o.y = trial.output(o.rows * o.outputs);
      trial.run({o});
      EXPECT_TRUE(close(trial[o.y], averaged_reference(o, x))) << members << " x " << o.outputs;
    }
  }
}

TEST_P(Conformance, AnAverageIsFiniteAtExtremesAndKeepsNaN) {
  for (const Averaging kind : {Averaging::probabilities, Averaging::logarithms}) {
    Trial trial(GetParam());
    const op::Average o{kind, 2, 1, 2, 1, trial.input({1e4, -1e4, kNaN, kNaN}), trial.output(4)};
    trial.run({o});
    const Values y = trial[o.y];
    EXPECT_TRUE(std::isfinite(y[0]) && std::isfinite(y[1]) && y[0] > y[1]);
    EXPECT_TRUE(std::isnan(y[2]));
    EXPECT_TRUE(kind != Averaging::logarithms || y[1] > -1) << "an amount is above zero";
  }
}

TEST_P(Conformance, DevianceGradient) {
  constexpr float kMean = 2;
  for (const Count count : {1, 33, 5000}) {
    const Values x = times(draw.values(count), 4);
    const Values targets = times(draw.values(count), kMean);
    Trial trial(GetParam());
    const op::DevianceGradient o{kMean, trial.input(x), trial.input(targets), trial.output(count)};
    trial.run({o}, {.params = {.loss_scale = 0.5F}});
    const auto deviance = [&](Values z) {
      for (Count i = 0; i < count; ++i)
        z[i] = 2 * (std::exp(z[i] / 2) + (1 + targets[i] / kMean) * std::exp(-z[i] / 2));
      return z;
    };
    EXPECT_TRUE(is_gradient(trial[o.dx], deviance, x, Values(count, 0.5), 8));
  }
}

TEST_P(Conformance, UpdateAverage) {
  for (const auto& [step, rate] : {std::pair{0U, 1.0}, {18U, 0.25}, {5000U, 0.01}}) {
    const Count count = draw.one_of({7, 64, 20'001});
    const Values weights = draw.values(count);
    const Values average = draw.values(count);
    Trial trial(GetParam());
    const op::UpdateAverage o{trial.input(weights), trial.state(average)};
    trial.run({o}, {.params = {.step = step}});
    EXPECT_TRUE(close(trial[o.average], plus(times(weights, rate), times(average, 1 - rate))));
  }
}

}  // namespace
}  // namespace gpurun::conformance
