#pragma once

#include "trainer/backend/arithmetic/ensembles.h"
#include "trainer/backend/cuda/kernels/ensemble_arguments.h"
#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

/// Feature `at` of a row, which comes from that column, before its gate.
__device__ __forceinline__ float ungated(const BinnedInputs& in, unsigned row, unsigned column,
                                         unsigned at) {
  const float x = in.x[row * in.width + column];
  if (at < in.width) return at < in.numbers ? math::soft_clip(x) : x;
  const unsigned bin = at - in.width;
  const unsigned all = in.features - in.width;
  return math::ramp(x, in.knots[bin], in.knots[all + bin], in.knots[2 * all + bin]);
}

GPURUN_KERNEL(bins, Bins) {
  const BinnedInputs& in = a.inputs;
  for_each(in.rows * in.features, [&](unsigned i) {
    const unsigned at = i % in.features;
    const unsigned column = at < in.width ? at : (at - in.width) / in.bins;
    a.y.store(i, in.gates[column] * ungated(in, i / in.features, column, at));
  });
}

GPURUN_KERNEL(bins_backward, BinsBackward) {
  const BinnedInputs& in = a.inputs;
  for (unsigned column = blockIdx.x; column < in.width; column += gridDim.x) {
    const unsigned each = column < in.numbers ? 1 + in.bins : 1;
    float own = 0;
    for (unsigned i = threadIdx.x; i < in.rows * each; i += kThreads) {
      const unsigned at = i % each == 0 ? column : in.width + column * in.bins + i % each - 1;
      own += a.dy[i / each * in.features + at] * ungated(in, i / each, column, at);
    }
    const float sum = combine(own, kThreads, 1, [](float x, float y) { return x + y; });
    if (threadIdx.x != 0) continue;
    const float pull = a.penalty * static_cast<float>(in.rows) * a.feed->params.loss_scale;
    a.dgates[column] =
        sum + pull * math::sign(in.gates[column]) + (a.accumulate ? a.dgates[column] : 0.0F);
  }
}

GPURUN_KERNEL(average_members, Average) {
  for_each(a.rows, [&](unsigned row) {
    math::average_row(a.kind, a.members, a.outputs, a.mean, a.x + Wide{row} * a.members * a.outputs,
                      a.y + Wide{row} * a.outputs);
  });
}

GPURUN_KERNEL(deviance_gradient, DevianceGradient) {
  for_each(a.count, [&](unsigned i) {
    a.dx.store(i, a.feed->params.loss_scale * math::deviance_slope(a.x[i], a.targets[i], a.mean));
  });
}

GPURUN_VECTOR_KERNEL(update_average, UpdateAverage) {
  const Pack<Width> rate = filled<Width>(math::averaging_rate(a.feed->params.step));
  for_each(a.count / Width, [&](Wide i) {
    const Pack<Width> average = load<Width>(a.average, i);
    store(a.average, i, average + rate * (load<Width>(a.weights, i) - average));
  });
}

}  // namespace gpurun::kernel
