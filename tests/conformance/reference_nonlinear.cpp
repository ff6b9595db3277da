#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/conformance/reference.h"

namespace gpurun::conformance::reference {
namespace {

/// A function's value and derivative at one point.
struct Tangent {
  double value;
  double slope;
};

Tangent activation_at(Activation activation, double x) {
  const double sigmoid = 1 / (1 + std::exp(-x));
  switch (activation) {
    case Activation::none:
      break;
    case Activation::relu:
      return x > 0 ? Tangent{x, 1} : Tangent{0, 0};
    case Activation::leaky_relu:
      return x > 0 ? Tangent{x, 1} : Tangent{0.01 * x, 0.01};
    case Activation::gelu: {
      const double below = 0.5 * std::erfc(-x / std::numbers::sqrt2);
      const double density = std::exp(-0.5 * x * x) / std::sqrt(2 * std::numbers::pi);
      return {x * below, below + x * density};
    }
    case Activation::silu:
      return {x * sigmoid, sigmoid * (1 + x * (1 - sigmoid))};
    case Activation::tanh:
      return {std::tanh(x), 1 - std::tanh(x) * std::tanh(x)};
    case Activation::sigmoid:
      return {sigmoid, sigmoid * (1 - sigmoid)};
    case Activation::gelu_tanh: {
      const double root = std::sqrt(2 / std::numbers::pi);
      const double t = std::tanh(root * (x + 0.044715 * x * x * x));
      return {0.5 * x * (1 + t),
              0.5 * (1 + t) + 0.5 * x * (1 - t * t) * root * (1 + 3 * 0.044715 * x * x)};
    }
  }
  return {x, 1};
}

Tangent penalty_at(LossKind kind, double error) {
  const double sign = error == 0 ? 0 : std::copysign(1.0, error);
  if (kind == LossKind::mse) return {error * error, 2 * error};
  if (kind == LossKind::mae) return {std::abs(error), sign};
  if (std::abs(error) < 1) return {0.5 * error * error, error};
  return {std::abs(error) - 0.5, sign};
}

/// The sums of the columns of a * b.
Values column_dot(const Values& a, const Values& b, Count columns) {
  return column_sum(scale_by(a, b), columns);
}

/// The gradient by x, from that by `standardize(x, batch_statistics(x))`.
Values standardize_backward(const Values& x, const Values& dy, Count channels) {
  const double share = static_cast<double>(channels) / static_cast<double>(x.size());
  const Values statistics = batch_statistics(x, channels);
  const Values unit = standardize(x, statistics);
  const Values centred = add_bias(dy, times(column_sum(dy, channels), -share));
  const Values along = scale_by(unit, times(column_dot(dy, unit, channels), share));
  return scale_by(minus(centred, along), slice(statistics, channels, channels));
}

/// A layer norm treats each cell as a batch norm treats each channel.
Values standardize_cells(const Values& x, Count channels) {
  const Count cells = count_of(x) / channels;
  const Values turned = transpose(x, cells, channels);
  return transpose(standardize(turned, batch_statistics(turned, cells)), channels, cells);
}

}  // namespace

Values activate(Activation activation, Values x) {
  for (double& value : x) value = activation_at(activation, value).value;
  return x;
}

Values activate_backward(Activation activation, const Values& x, Values dy) {
  for (Count i = 0; i < count_of(x); ++i) dy[i] *= activation_at(activation, x[i]).slope;
  return dy;
}

Values batch_statistics(const Values& x, Count channels) {
  const double share = static_cast<double>(channels) / static_cast<double>(x.size());
  const Values mean = times(column_sum(x, channels), share);
  const Values centred = add_bias(x, times(mean, -1));
  Values inverse = times(column_dot(centred, centred, channels), share);
  for (double& value : inverse) value = 1 / std::sqrt(value + op::kNormEpsilon);
  return joined(mean, inverse);
}

Values standardize(Values x, const Values& statistics) {
  const Count channels = count_of(statistics) / 2;
  for (Count i = 0; i < count_of(x); ++i) {
    x[i] = (x[i] - statistics[i % channels]) * statistics[channels + i % channels];
  }
  return x;
}

Values scale_by(Values x, const Values& scale) {
  for (Count i = 0; i < count_of(x); ++i) x[i] *= scale[i % count_of(scale)];
  return x;
}

Values batch_norm(const Values& x, const Values& scale, const Values& shift) {
  return add_bias(scale_by(standardize(x, batch_statistics(x, count_of(scale))), scale), shift);
}

Gradients batch_norm_backward(const Values& x, const Values& scale, const Values& dy) {
  const Count channels = count_of(scale);
  return {.dx = standardize_backward(x, scale_by(dy, scale), channels),
          .dweights = column_dot(dy, standardize(x, batch_statistics(x, channels)), channels),
          .dbias = column_sum(dy, channels)};
}

Values layer_statistics(const Values& x, Count channels) {
  const Count cells = count_of(x) / channels;
  return transpose(batch_statistics(transpose(x, cells, channels), cells), 2, cells);
}

Values layer_norm(const Values& x, const Values& scale, const Values& shift) {
  return add_bias(scale_by(standardize_cells(x, count_of(scale)), scale), shift);
}

Gradients layer_norm_backward(const Values& x, const Values& scale, const Values& dy) {
  const Count channels = count_of(scale);
  const Count cells = count_of(x) / channels;
  const Values turned = standardize_backward(
      transpose(x, cells, channels), transpose(scale_by(dy, scale), cells, channels), cells);
  return {.dx = transpose(turned, channels, cells),
          .dweights = column_dot(dy, standardize_cells(x, channels), channels),
          .dbias = column_sum(dy, channels)};
}

Scored cross_entropy(const Values& x, const Values& classes, const Values& class_weights,
                     double label_smoothing) {
  const Count outputs = count_of(x) / count_of(classes);
  Scored scored;
  for (Count row = 0; row < count_of(classes); ++row) {
    const Values logits = slice(x, row * outputs, outputs);
    const auto label = static_cast<Count>(classes[row]);
    const auto highest = std::ranges::max_element(logits);
    if (highest - logits.begin() == label) ++scored.correct;

    // How much of each class the row asks for.
    Values wanted(outputs, label_smoothing / static_cast<double>(outputs));
    wanted[label] += 1 - label_smoothing;
    if (!class_weights.empty()) wanted = scale_by(wanted, class_weights);
    const double all_wanted = column_sum(wanted, 1)[0];

    double total = 0;
    for (const double logit : logits) total += std::exp(logit - *highest);
    for (Count c = 0; c < outputs; ++c) {
      const double log_probability = logits[c] - *highest - std::log(total);
      scored.loss -= wanted[c] * log_probability;
      scored.dx.push_back(all_wanted * std::exp(log_probability) - wanted[c]);
    }
  }
  return scored;
}

Scored regression_loss(LossKind kind, const Values& x, const Values& targets) {
  Scored scored;
  for (const double error : minus(x, targets)) {
    const Tangent penalty = penalty_at(kind, error);
    scored.loss += penalty.value;
    scored.dx.push_back(penalty.slope);
  }
  return scored;
}

Scored binary_cross_entropy(const Values& x, const Values& targets) {
  // It is the cross entropy of two classes, of which the first has an output of 0.
  Scored scored;
  for (Count i = 0; i < count_of(x); ++i) {
    const Scored pair = cross_entropy({0, x[i]}, {targets[i]}, {}, 0);
    scored.loss += pair.loss;
    scored.dx.push_back(pair.dx[1]);
  }
  return scored;
}

OptimizerState update(const OptimizerConfig& rule, double learning_rate, int step,
                      const Values& gradients, OptimizerState state) {
  auto& [weights, first, second] = state;
  for (Count i = 0; i < count_of(weights); ++i) {
    double g = gradients[i];
    if (rule.kind == OptimizerKind::adamw) {
      weights[i] *= 1 - learning_rate * rule.weight_decay;
    } else {
      g += rule.weight_decay * weights[i];
    }
    if (rule.kind != OptimizerKind::sgd) {
      second[i] = rule.beta2 * second[i] + (1 - rule.beta2) * g * g;
    }
    if (rule.kind == OptimizerKind::adam || rule.kind == OptimizerKind::adamw) {
      first[i] = rule.beta1 * first[i] + (1 - rule.beta1) * g;
      const double mean = first[i] / (1 - std::pow(rule.beta1, step));
      const double square = second[i] / (1 - std::pow(rule.beta2, step));
      g = mean / (std::sqrt(square) + rule.eps);
    } else {
      if (rule.kind == OptimizerKind::rmsprop) g /= std::sqrt(second[i]) + rule.eps;
      if (rule.momentum != 0) {
        first[i] = rule.momentum * first[i] + g;
        g = rule.nesterov ? g + rule.momentum * first[i] : first[i];
      }
    }
    weights[i] -= learning_rate * g;
  }
  return state;
}

}  // namespace gpurun::conformance::reference
