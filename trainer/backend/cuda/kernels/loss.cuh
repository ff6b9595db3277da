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

/// One row's cross entropy, by a group of lanes. Class c is wanted with weight t[c], so the loss is
/// -sum(t log p) and its gradient p sum(t) - t, which goes to use(index, gradient). The result has
/// this thread's part of the loss.
template <typename Use>
__device__ __forceinline__ RowScore cross_entropy(const Outputs& o, unsigned row, unsigned lane,
                                                  unsigned width, const Use& use) {
  const float spread = o.label_smoothing / static_cast<float>(o.width);
  const unsigned start = row * o.width;
  const auto target = static_cast<const unsigned*>(o.targets)[row];
  const auto wanted = [&](unsigned c) {
    const float share = c == target ? spread + (1.0F - o.label_smoothing) : spread;
    return o.class_weights != nullptr ? share * o.class_weights[c] : share;
  };
  Peak peak{0, -1};
  for (unsigned c = lane; c < width; c += o.lanes)
    peak = higher(peak, {o.x[start + c], static_cast<int>(c)});
  peak = combine(peak, o.lanes, 1, [](Peak x, Peak y) { return higher(x, y); });

  Pair<float> totals{0, 0};
  for (unsigned c = lane; c < width; c += o.lanes) {
    totals.first += math::exp(o.x[start + c] - peak.value);
    totals.second += wanted(c);
  }
  totals = sum_over(totals, o.lanes);
  const float log_total = math::log(totals.first);
  float loss = 0;
  for (unsigned c = lane; c < width; c += o.lanes) {
    const float below = o.x[start + c] - peak.value;
    if (c == target || spread > 0) loss += wanted(c) * (log_total - below);
    use(start + c, math::exp(below) * (totals.second / totals.first) - wanted(c));
  }
  return {loss, peak.index};
}

/// This thread's part of the loss and of the correct rows.
__device__ __forceinline__ Pair<float> classification(const Loss& a, float scale) {
  const Outputs& o = a.outputs;
  Pair<float> own{0, 0};
  for_each_row(o.rows, o.width, o.lanes, [&](unsigned row, unsigned lane, unsigned width) {
    const RowScore score = cross_entropy(o, row, lane, width, [&](unsigned at, float gradient) {
      a.dx.store(at, scale * gradient);
    });
    own.first += score.loss;
    if (lane == 0 && score.predicted == static_cast<const int*>(o.targets)[row]) own.second += 1;
  });
  return own;
}

__device__ __forceinline__ Pair<float> regression(const Loss& a, float scale) {
  const Outputs& o = a.outputs;
  Pair<float> own{0, 0};
  for_each(o.rows * o.width, [&](unsigned i) {
    const float error = o.x[i] - static_cast<const float*>(o.targets)[i];
    own.first += math::regression_loss(o.kind, error);
    a.dx.store(i, scale * math::regression_slope(o.kind, error));
  });
  return own;
}

GPURUN_KERNEL(loss, Loss) {
  const float scale = a.feed->params.loss_scale;
  const Pair<float> own =
      a.outputs.kind == LossKind::cross_entropy ? classification(a, scale) : regression(a, scale);
  const Pair<float> sums = sum_over(own, kThreads);
  if (threadIdx.x != 0) return;
  StepTotals& step_totals = a.block_totals[blockIdx.x];
  step_totals.loss = sums.first * scale + (a.accumulate ? step_totals.loss : 0.0F);
  step_totals.correct = sums.second + (a.accumulate ? step_totals.correct : 0.0F);
  if (!a.accumulate) step_totals.votes = 0;
}

GPURUN_KERNEL(score, Score) {
  const Outputs& o = a.outputs;
  const unsigned first = a.feed->params.first_position;
  if (o.kind != LossKind::cross_entropy) {
    auto* values = static_cast<float*>(a.scores);
    for_each(o.rows * o.width, [&](unsigned i) { values[first * o.width + i] = o.x[i]; });
    return;
  }
  for_each_row(o.rows, o.width, o.lanes, [&](unsigned row, unsigned lane, unsigned width) {
    RowScore score = cross_entropy(o, row, lane, width, [](unsigned, float) {});
    score.loss = sum_over(Pair<float>{score.loss, 0}, o.lanes).first;
    if (lane == 0 && width > 0) static_cast<RowScore*>(a.scores)[first + row] = score;
  });
}

GPURUN_KERNEL(vote, Vote) {
  if (blockIdx.x == 0 && threadIdx.x == 0) a.step_totals->votes = a.feed->params.votes;
}

}  // namespace gpurun::kernel
