#pragma once

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/backend/arithmetic/batch_norm.h"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

GPURUN_KERNEL(batch_statistics, Statistics) {
  for_each(a.channels, [&](unsigned channel) {
    math::channel_statistics(channel, a.channels, a.sums, a.running_mean, a.running_variance,
                             a.statistics);
  });
}

GPURUN_KERNEL(normalize, Normalize) {
  for_each(a.count, [&](unsigned i) {
    const unsigned c = i % a.channels;
    float value =
        (a.x[i] - a.statistics[c]) * a.statistics[a.channels + c] * a.scale[c] + a.shift[c];
    if (a.addend) value += a.addend[i];
    a.y.store(i, math::activate(a.activation, value));
  });
}

GPURUN_KERNEL(normalize_backward, NormalizeBackward) {
  const float share = 1.0F / static_cast<float>(a.sums[2 * Wide{a.channels}]);
  for_each(a.count, [&](unsigned i) {
    const unsigned c = i % a.channels;
    const float inverse = a.statistics[a.channels + c];
    const float level = static_cast<float>(a.sums[c]) * share;
    const float slope = static_cast<float>(a.sums[a.channels + c]) * share * inverse;
    a.dx.store(i, (a.dy[i] - level - (a.x[i] - a.statistics[c]) * slope) * inverse * a.scale[c]);
  });
}

GPURUN_KERNEL(layer_norm, LayerNorm) {
  for_each_row(a.cells, a.channels, a.lanes, [&](unsigned cell, unsigned lane, unsigned width) {
    const unsigned start = cell * a.channels;
    Pair<double> sums{0, 0};
    for (unsigned c = lane; c < width; c += a.lanes) {
      const double value = a.x[start + c];
      sums.first += value;
      sums.second += value * value;
    }
    sums = sum_over(sums, a.lanes);
    const double exact_mean = sums.first / a.channels;
    const double variance = sums.second / a.channels - exact_mean * exact_mean;
    const auto mean = static_cast<float>(exact_mean);
    const float inverse = math::inverse_deviation(variance < 0 ? 0 : variance);
    for (unsigned c = lane; c < width; c += a.lanes) {
      a.y.store(start + c, (a.x[start + c] - mean) * inverse * a.scale[c] + a.shift[c]);
    }
    if (lane != 0 || width == 0) return;
    a.statistics[2 * Wide{cell}] = mean;
    a.statistics[2 * Wide{cell} + 1] = inverse;
  });
}

GPURUN_KERNEL(layer_norm_backward, LayerNormBackward) {
  for_each_row(a.cells, a.channels, a.lanes, [&](unsigned cell, unsigned lane, unsigned width) {
    const unsigned start = cell * a.channels;
    const float mean = a.statistics[2 * Wide{cell}];
    const float inverse = a.statistics[2 * Wide{cell} + 1];
    Pair<float> sums{0, 0};
    for (unsigned c = lane; c < width; c += a.lanes) {
      const float scaled = a.dy[start + c] * a.scale[c];
      sums.first += scaled;
      sums.second += scaled * (a.x[start + c] - mean);
    }
    sums = sum_over(sums, a.lanes);
    const float level = sums.first / static_cast<float>(a.channels);
    const float slope = sums.second * inverse * inverse / static_cast<float>(a.channels);
    for (unsigned c = lane; c < width; c += a.lanes) {
      a.dx.store(
          start + c,
          (a.dy[start + c] * a.scale[c] - level - (a.x[start + c] - mean) * slope) * inverse);
    }
  });
}

}  // namespace gpurun::kernel
