#pragma once

#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

/// The variance is summed about a first guess of the mean, which keeps it accurate in float32. The
/// later passes find the row in the cache.
GPURUN_VECTOR_KERNEL(layer_norm, LayerNorm) {
  const unsigned columns = a.channels / Width;
  const float share = 1.0F / static_cast<float>(a.channels);
  for_each_row(a.cells, columns, a.lanes, [&](unsigned cell, unsigned lane, unsigned width) {
    const unsigned start = cell * columns;
    float guess = 0;
    if (a.centered) {
      float sum = 0;
      for (unsigned c = lane; c < width; c += a.lanes) sum += total(load<Width>(a.x, start + c));
      guess = combine(sum, a.lanes, 1, [](float x, float y) { return x + y; }) * share;
    }

    Pair<float> sums{0, 0};
    for (unsigned c = lane; c < width; c += a.lanes) {
      const Pack<Width> off = load<Width>(a.x, start + c) - filled<Width>(guess);
      sums.first += total(off);
      sums.second += total(off * off);
    }
    sums = sum_over(sums, a.lanes);
    const float error = a.centered ? sums.first * share : 0;
    const float variance = sums.second * share - error * error;
    const float mean = guess + error;
    const float inverse = 1.0F / math::sqrt((variance < 0 ? 0 : variance) + a.epsilon);

    for (unsigned c = lane; c < width; c += a.lanes) {
      const Pack<Width> off = load<Width>(a.x, start + c) - filled<Width>(mean);
      const Pack<Width> shift = a.shift != nullptr ? load<Width>(a.shift, c) : Pack<Width>{};
      store(a.y, start + c, off * filled<Width>(inverse) * load<Width>(a.scale, c) + shift);
    }
    if (lane == 0 && width > 0) store(a.statistics, cell, Pack<2>{{mean, inverse}});
  });
}

GPURUN_VECTOR_KERNEL(layer_norm_backward, LayerNormBackward) {
  const unsigned columns = a.channels / Width;
  const float share = 1.0F / static_cast<float>(a.channels);
  for_each_row(a.cells, columns, a.lanes, [&](unsigned cell, unsigned lane, unsigned width) {
    const unsigned start = cell * columns;
    const Pack<2> statistics = load<2>(a.statistics, cell);
    const Pack<Width> mean = filled<Width>(statistics.at[0]);
    const float inverse = statistics.at[1];
    const auto scaled_dy = [&](unsigned c) {
      return load<Width>(a.dy, start + c) * load<Width>(a.scale, c);
    };
    Pair<float> sums{0, 0};
    for (unsigned c = lane; c < width; c += a.lanes) {
      const Pack<Width> scaled = scaled_dy(c);
      sums.first += total(scaled);
      sums.second += total(scaled * (load<Width>(a.x, start + c) - mean));
    }
    sums = sum_over(sums, a.lanes);
    const Pack<Width> level = filled<Width>(a.centered ? sums.first * share : 0);
    const Pack<Width> slope = filled<Width>(sums.second * inverse * inverse * share);
    for (unsigned c = lane; c < width; c += a.lanes) {
      const Pack<Width> off = load<Width>(a.x, start + c) - mean;
      store(a.dx, start + c, (scaled_dy(c) - level - off * slope) * filled<Width>(inverse));
    }
  });
}

}  // namespace gpurun::kernel
