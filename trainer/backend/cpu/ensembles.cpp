#include "trainer/backend/arithmetic/ensembles.h"

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

/// The operands of `op::BinnedInputs`.
struct Binned : op::BinnedInputs {
  Binned(const op::BinnedInputs& inputs, const Binding& binding)
      : op::BinnedInputs(inputs),
        values(binding.at(x)),
        table(binding.at(knots)),
        gains(binding.at(gates)) {}

  /// `bin` counts those of all numbers.
  [[nodiscard]] float ramp(float value, Index bin) const {
    const Index all = numbers * bins;
    return math::ramp(value, table[bin], table[all + bin], table[2 * all + bin]);
  }

  const float* values;
  const float* table;
  const float* gains;
};

/// The sum over the rows of what a number gives before its gate, times the gradient of that.
float sum_for_number(const Binned& in, const float* dy, Index column) {
  float sum = 0;
  for (Index row = 0; row < in.rows; ++row, dy += in.features()) {
    const float value = in.values[row * in.width + column];
    float part = dy[column] * math::soft_clip(value);
#pragma omp simd reduction(+ : part)
    for (Index bin = column * in.bins; bin < (column + 1) * in.bins; ++bin)
      part += dy[in.width + bin] * in.ramp(value, bin);
    sum += part;
  }
  return sum;
}

}  // namespace

Task make_task(const op::Bins& o, const Binding& binding) {
  return [in = Binned(o.inputs, binding), result = binding.at(o.y)](const Batch&) {
    parallel_for(in.rows, in.features(), [=](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        const float* x = in.values + row * in.width;
        float* y = result + row * in.features();
#pragma omp simd
        for (Index i = 0; i < in.numbers; ++i) y[i] = in.gains[i] * math::soft_clip(x[i]);
#pragma omp simd
        for (Index i = in.numbers; i < in.width; ++i) y[i] = in.gains[i] * x[i];
        for (Index i = 0; i < in.numbers; ++i) {
          const float value = x[i];
          const float gain = in.gains[i];
#pragma omp simd
          for (Index bin = i * in.bins; bin < (i + 1) * in.bins; ++bin)
            y[in.width + bin] = gain * in.ramp(value, bin);
        }
      }
    });
  };
}

Task make_task(const op::BinsBackward& o, const Binding& binding) {
  return [o, in = Binned(o.inputs, binding), dy = binding.at(o.dy),
          dgates = binding.at(o.dgates)](const Batch& batch) {
    const float pull = o.penalty * static_cast<float>(in.rows) * batch.params.loss_scale;
    for (Index i = 0; i < in.width; ++i)
      dgates[i] = (o.accumulate ? dgates[i] : 0.0F) + pull * math::sign(in.gains[i]);
    parallel_for(in.numbers, in.rows * (4 + in.bins), [=](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) dgates[i] += sum_for_number(in, dy, i);
    });
    parallel_for(in.width - in.numbers, in.rows / 8, [=](Index begin, Index end) {
      for (Index row = 0; row < in.rows; ++row) {
#pragma omp simd
        for (Index i = in.numbers + begin; i < in.numbers + end; ++i)
          dgates[i] += dy[row * in.features() + i] * in.values[row * in.width + i];
      }
    });
  };
}

Task make_task(const op::Average& o, const Binding& binding) {
  return [o, x = binding.at(o.x), y = binding.at(o.y)](const Batch&) {
    parallel_for(o.rows, 8 * o.members * o.outputs, [=](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        math::average_row(o.kind, static_cast<unsigned>(o.members),
                          static_cast<unsigned>(o.outputs), o.mean, x + row * o.members * o.outputs,
                          y + row * o.outputs);
      }
    });
  };
}

Task make_task(const op::DevianceGradient& o, const Binding& binding) {
  return [mean = o.mean, x = binding.at(o.x), targets = binding.at(o.targets),
          dx = binding.at(o.dx), count = binding.program[o.dx].count](const Batch& batch) {
    parallel_for(count, 4, [=, scale = batch.params.loss_scale](Index begin, Index end) {
      for (Index i = begin; i < end; ++i)
        dx[i] = scale * math::deviance_slope(x[i], targets[i], mean);
    });
  };
}

Task make_task(const op::UpdateAverage& o, const Binding& binding) {
  return [weights = binding.at(o.weights), average = binding.at(o.average),
          count = binding.program[o.average].count](const Batch& batch) {
    const float rate = math::averaging_rate(batch.params.step);
    parallel_for(count, 1, [=](Index begin, Index end) {
#pragma omp simd
      for (Index i = begin; i < end; ++i) average[i] += rate * (weights[i] - average[i]);
    });
  };
}

}  // namespace gpurun::cpu
