#include "trainer/backend/arithmetic/losses.h"
#include "trainer/backend/arithmetic/row_score.h"
#include "trainer/backend/cpu/sums.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

/// The loss and the count of correct rows.
constexpr Index kSums = 2;

struct CrossEntropy {
  Index classes;
  float smoothing;
  float scale;
  const float* x;
  const std::int32_t* targets;
  const float* class_weights;
  float* dx;

  [[nodiscard]] float weight_of(Index c) const {
    return class_weights != nullptr ? class_weights[c] : 1.0F;
  }

  /// The first class with the highest output.
  [[nodiscard]] Index winner(Index row) const {
    const float* outputs = x + row * classes;
    return std::max_element(outputs, outputs + classes) - outputs;
  }

  /// Turns a row of `dx` from exp(x - peak) into the gradient, and returns the row's loss. Class c
  /// is wanted with weight t[c], so the loss is -sum(t log p) and the gradient p sum(t) - t.
  [[nodiscard]] double finish_row(Index row, float peak) const {
    const float* outputs = x + row * classes;
    float* gradient = dx + row * classes;
    const Index target = targets[row];
    const float spread = smoothing / static_cast<float>(classes);
    const float focus = (1.0F - smoothing) * weight_of(target);
    // In doubles: there may be tens of thousands of classes.
    double total = 0;
#pragma omp simd reduction(+ : total)
    for (Index c = 0; c < classes; ++c) total += gradient[c];
    double wanted = focus;
    double loss = focus * (peak - outputs[target]);
    for (Index c = 0; spread > 0 && c < classes; ++c) {
      wanted += spread * weight_of(c);
      loss += spread * weight_of(c) * (peak - outputs[c]);
    }
    const auto gain = static_cast<float>(wanted / total);
    for (Index c = 0; c < classes; ++c) {
      gradient[c] = scale * (gradient[c] * gain - spread * weight_of(c));
    }
    gradient[target] -= scale * focus;
    return loss + wanted * math::log(static_cast<float>(total));
  }

  void operator()(Index begin, Index end, double* sums) const {
    for (Index row = begin; row < end; ++row) {
      if (targets[row] < 0) {
        std::fill_n(dx + row * classes, classes, 0.0F);
        continue;
      }
      const Index best = winner(row);
      sums[1] += best == targets[row] ? 1 : 0;
      const float peak = x[row * classes + best];
      for (Index i = row * classes; i < (row + 1) * classes; ++i) dx[i] = x[i] - peak;
    }
    // One sweep over all rows fills the vectors, however few classes there are.
#pragma omp simd
    for (Index i = begin * classes; i < end * classes; ++i) dx[i] = math::exp(dx[i]);
    for (Index row = begin; row < end; ++row) {
      if (targets[row] < 0) {
        std::fill_n(dx + row * classes, classes, 0.0F);
      } else {
        sums[0] += finish_row(row, x[row * classes + winner(row)]);
      }
    }
  }
};

const double* regress(const Sums& sums, LossKind kind, Index count, float scale, const float* x,
                      const float* targets, float* dx) {
  const double* total = nullptr;
  with_constant<LossKind::mse, LossKind::mae, LossKind::huber, LossKind::binary_cross_entropy>(
      kind, [&](auto constant) {
        total = sums.collect(count, 2, [=](Index begin, Index end, double* own) {
          double loss = 0;
#pragma omp simd reduction(+ : loss)
          for (Index i = begin; i < end; ++i) {
            const float output = x[i];
            loss += math::output_loss(constant, output, targets[i]);
            dx[i] = scale * math::output_slope(constant, output, targets[i]);
          }
          own[0] = loss;
        });
      });
  return total;
}

}  // namespace

Task make_task(const op::Loss& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  const auto* classes = binding.at<std::int32_t>(o.targets) + o.first_target;
  const float* values = binding.at(o.targets);
  const float* class_weights = binding.at(o.class_weights);
  float* dx = binding.at(o.dx);
  auto* step_totals = binding.at<StepTotals>(o.step_totals);
  const Sums sums(binding.workspace, kSums);
  return [=](const Batch& batch) {
    const float scale = batch.params.loss_scale;
    const double* total = o.kind == LossKind::cross_entropy
                              ? sums.collect(o.rows, 64 + 8 * o.outputs,
                                             CrossEntropy{o.outputs, o.label_smoothing, scale, x,
                                                          classes, class_weights, dx})
                              : regress(sums, o.kind, o.rows * o.outputs, scale, x, values, dx);
    if (!o.accumulate) *step_totals = {};
    step_totals->loss += static_cast<float>(total[0] * scale);
    step_totals->correct += static_cast<float>(total[1]);
  };
}

Task make_task(const op::Score& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  if (o.kind != LossKind::cross_entropy) {
    return [=, values = binding.at(o.scores)](const Batch& batch) {
      std::copy_n(x, o.rows * o.outputs, values + batch.params.first_position * o.outputs);
    };
  }
  const auto* targets = binding.at<std::int32_t>(o.targets);
  const float* class_weights = binding.at(o.class_weights);
  return [=, scores = binding.at<RowScore>(o.scores)](const Batch& batch) {
    for (Index row = 0; row < o.rows; ++row) {
      scores[batch.params.first_position + row] =
          math::score_row({x + row * o.outputs, x + (row + 1) * o.outputs},
                          static_cast<std::size_t>(targets[row]), class_weights, o.label_smoothing);
    }
  };
}

Task make_task(const op::Vote& o, const Binding& binding) {
  return [step_totals = binding.at<StepTotals>(o.step_totals)](const Batch& batch) {
    step_totals->votes = batch.params.votes;
  };
}

}  // namespace gpurun::cpu
