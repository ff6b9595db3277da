#pragma once

#include "trainer/backend/arithmetic/losses.h"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

/// The highest output of a row, and the first class that has it; -1 before any is seen.
struct Peak {
  float value;
  int index;
};

__device__ __forceinline__ Peak higher(Peak x, Peak y) {
  const bool beats = y.value > x.value || (y.value == x.value && y.index < x.index);
  const bool second = x.index < 0 || (y.index >= 0 && beats);
  return {second ? y.value : x.value, second ? y.index : x.index};
}

/// This thread's part of the loss and of the correct rows. Class c is wanted with weight t[c], so
/// a row's loss is -sum(t log p) and its gradient p sum(t) - t.
__device__ __forceinline__ Pair<float> cross_entropy(const Loss& a, float scale) {
  const float spread = a.label_smoothing / static_cast<float>(a.outputs);
  Pair<float> own{0, 0};
  for_each_row(a.rows, a.outputs, a.lanes, [&](unsigned row, unsigned lane, unsigned width) {
    const unsigned start = row * a.outputs;
    const auto target = static_cast<const unsigned*>(a.targets)[row];
    const auto wanted = [&](unsigned c) {
      const float share = c == target ? spread + (1.0F - a.label_smoothing) : spread;
      return a.class_weights != nullptr ? share * a.class_weights[c] : share;
    };
    Peak peak{0, -1};
    for (unsigned c = lane; c < width; c += a.lanes)
      peak = higher(peak, {a.x[start + c], static_cast<int>(c)});
    peak = combine(peak, a.lanes, 1, [](Peak x, Peak y) { return higher(x, y); });

    Pair<float> totals{0, 0};
    for (unsigned c = lane; c < width; c += a.lanes) {
      totals.first += math::exp(a.x[start + c] - peak.value);
      totals.second += wanted(c);
    }
    totals = sum_over(totals, a.lanes);
    const float log_total = math::log(totals.first);
    for (unsigned c = lane; c < width; c += a.lanes) {
      const float below = a.x[start + c] - peak.value;
      if (c == target || spread > 0) own.first += wanted(c) * (log_total - below);
      a.dx.store(start + c,
                 scale * (math::exp(below) * (totals.second / totals.first) - wanted(c)));
    }
    if (lane == 0 && peak.index == static_cast<int>(target)) own.second += 1;
  });
  return own;
}

__device__ __forceinline__ Pair<float> regression(const Loss& a, float scale) {
  Pair<float> own{0, 0};
  for_each(a.rows * a.outputs, [&](unsigned i) {
    const float error = a.x[i] - static_cast<const float*>(a.targets)[i];
    own.first += math::regression_loss(a.kind, error);
    a.dx.store(i, scale * math::regression_slope(a.kind, error));
  });
  return own;
}

GPURUN_KERNEL(loss, Loss) {
  const float scale = a.feed->controls.loss_scale;
  const Pair<float> own =
      a.kind == LossKind::cross_entropy ? cross_entropy(a, scale) : regression(a, scale);
  const Pair<float> sums = sum_over(own, kThreads);
  if (threadIdx.x != 0) return;
  Tally& tally = a.tallies[blockIdx.x];
  tally.loss = sums.first * scale + (a.accumulate ? tally.loss : 0.0F);
  tally.correct = sums.second + (a.accumulate ? tally.correct : 0.0F);
  if (!a.accumulate) tally.votes = 0;
}

GPURUN_KERNEL(vote, Vote) {
  if (blockIdx.x == 0 && threadIdx.x == 0) a.tally->votes = a.feed->controls.votes;
}

}  // namespace gpurun::kernel
