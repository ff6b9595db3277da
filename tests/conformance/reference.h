#pragma once

#include "tests/conformance/values.h"
#include "trainer/program/operations.h"
#include "trainer/program/step_params.h"

// What the operations mean, as the plainest float64 loops. Nothing here shares code with a back
// end. An optional operand that is absent is an empty vector.
namespace gpurun::conformance::reference {

/// a [m, k] b [k, n]
Values matmul(const Values& a, const Values& b, Count k);
/// x [rows, lines, columns] -> [rows, columns, lines]
Values transpose(const Values& x, Count lines, Count columns);
Values column_sum(const Values& x, Count columns);
/// Adds `bias` to every row.
Values add_bias(Values x, const Values& bias);
Values embed(const Values& ids, const Values& table, Count size);
Values embed_backward(const Values& ids, const Values& dy, Count vocabulary);

/// The gradients by a layer's input and by its parameters.
struct Gradients {
  Values dx, dweights, dbias;
};

Values convolve(const Window& window, Count filters, const Values& x, const Values& weights);
Gradients convolve_backward(const Window& window, Count filters, const Values& x,
                            const Values& weights, const Values& dy);

/// `choice` is empty for an average.
struct Pooled {
  Values y, choice;
};
Pooled pool(op::PoolKind kind, const Window& window, const Values& x);
Values pool_backward(const Window& window, const Values& dy, const Values& choice);

Values activate(Activation activation, Values x);
Values activate_backward(Activation activation, const Values& x, Values dy);

/// Each channel's mean, then each one's 1 / deviation, over the cells of x [cells, channels].
Values batch_statistics(const Values& x, Count channels);
/// (x - mean) / deviation
Values standardize(Values x, const Values& statistics);
/// Multiplies every row by `scale`.
Values scale_by(Values x, const Values& scale);
Values batch_norm(const Values& x, const Values& scale, const Values& shift);
Gradients batch_norm_backward(const Values& x, const Values& scale, const Values& dy);
/// [cells, 2]: each cell's mean and 1 / deviation.
Values layer_statistics(const Values& x, Count channels);
Values layer_norm(const Values& x, const Values& scale, const Values& shift);
Gradients layer_norm_backward(const Values& x, const Values& scale, const Values& dy);

/// Each is [tokens, its heads x head size], with no other columns.
struct QueriesKeysValues {
  Values q, k, v;
};
struct Attended {
  Values y, statistics;
};
/// Of `shape`, only the numbers count. The random bits are the back ends' own.
Attended attend(const op::Attention& shape, const StepParams& params, const Values& offsets,
                const QueriesKeysValues& x);
QueriesKeysValues attend_backward(const op::Attention& shape, const StepParams& params,
                                  const Values& offsets, const QueriesKeysValues& x,
                                  const Values& dy);

/// The sums over all rows, and the gradient, before `loss_scale`.
struct Scored {
  double loss = 0;
  double correct = 0;
  Values dx;
};
Scored cross_entropy(const Values& x, const Values& classes, const Values& class_weights,
                     double label_smoothing);
Scored regression_loss(LossKind kind, const Values& x, const Values& targets);
Scored binary_cross_entropy(const Values& x, const Values& targets);

/// What an optimiser changes. A moment that the rule lacks is empty.
struct OptimizerState {
  Values weights, first_moment, second_moment;
};
/// Step number `step`, from 1, as `torch.optim` documents it.
OptimizerState update(const OptimizerConfig& rule, double learning_rate, int step,
                      const Values& gradients, OptimizerState state);

}  // namespace gpurun::conformance::reference
