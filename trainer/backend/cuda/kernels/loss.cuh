#pragma once

#include "trainer/backend/arithmetic/losses.h"
#include "trainer/backend/cuda/kernels/packs.cuh"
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
/// -sum(t log p) and its gradient p sum(t) - t, which goes to use(index, gradients). The result has
/// this thread's part of the loss. The rows of a vocabulary do not stay in the cache, so the peak
/// and the sum below it are found in one pass.
template <unsigned Width, typename Use>
__device__ __forceinline__ RowScore cross_entropy(const Outputs& o, unsigned row, unsigned lane,
                                                  unsigned packs, const Use& use) {
  constexpr float kLowest = -3e38F;
  const float spread = o.label_smoothing / static_cast<float>(o.width);
  const unsigned start = row * (o.width / Width);
  const auto target = static_cast<const unsigned*>(o.targets)[row];
  const auto outputs = [&](unsigned i) { return load<Width>(o.x, start + i); };
  const auto is_wanted = [&](unsigned i) { return spread > 0 || i == target / Width; };
  const auto wanted = [&](unsigned i) {
    const Pack<Width> shares = pack_of<Width>([&](unsigned k) {
      return i * Width + k == target ? spread + (1.0F - o.label_smoothing) : spread;
    });
    return o.class_weights != nullptr ? shares * load<Width>(o.class_weights, i) : shares;
  };
  const auto powers = [](Pack<Width> x, float top) {
    return pack_of<Width>([&](unsigned k) { return math::exp(x.at[k] - top); });
  };

  Peak peak{0, -1};
  float top = kLowest;  // What this thread's powers are relative to.
  Pair<float> totals{0, 0};
  for_each_loaded(lane, o.lanes, packs, outputs, [&](unsigned i, Pack<Width> x) {
#pragma unroll
    for (unsigned k = 0; k < Width; ++k) {
      if (peak.index < 0 || x.at[k] > peak.value) peak = {x.at[k], static_cast<int>(i * Width + k)};
    }
    if (peak.value > top) {
      totals.first *= math::exp(top - peak.value);
      top = peak.value;
    }
    totals.first += total(powers(x, top));
    if (is_wanted(i)) totals.second += total(wanted(i));
  });
  peak = combine(peak, o.lanes, 1, [](Peak x, Peak y) { return higher(x, y); });
  totals =
      sum_over(Pair<float>{totals.first * math::exp(top - peak.value), totals.second}, o.lanes);

  const float log_total = math::log(totals.first);
  const Pack<Width> gain = filled<Width>(totals.second / totals.first);
  float loss = 0;
  for_each_loaded(lane, o.lanes, packs, outputs, [&](unsigned i, Pack<Width> x) {
    Pack<Width> gradients = powers(x, peak.value) * gain;
    if (is_wanted(i)) {
      const Pack<Width> t = wanted(i);
#pragma unroll
      for (unsigned k = 0; k < Width; ++k) {
        if (spread > 0 || i * Width + k == target)
          loss += t.at[k] * (log_total - (x.at[k] - peak.value));
      }
      gradients = gradients - t;
    }
    use(start + i, gradients);
  });
  return {loss, peak.index};
}

/// This thread's part of the loss and of the correct rows.
template <unsigned Width>
__device__ __forceinline__ Pair<float> classification(const Loss& a, float scale) {
  const Outputs& o = a.outputs;
  Pair<float> own{0, 0};
  for_each_row(o.rows, o.width / Width, o.lanes, [&](unsigned row, unsigned lane, unsigned packs) {
    const RowScore score =
        cross_entropy<Width>(o, row, lane, packs, [&](unsigned at, Pack<Width> gradients) {
          store(a.dx, at, gradients * filled<Width>(scale));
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
    const float output = o.x[i];
    const float target = static_cast<const float*>(o.targets)[i];
    own.first += math::output_loss(o.kind, output, target);
    a.dx.store(i, scale * math::output_slope(o.kind, output, target));
  });
  return own;
}

template <unsigned Width>
__device__ __forceinline__ void loss_body(const Loss& a) {
  const float scale = a.feed->params.loss_scale;
  const Pair<float> own = a.outputs.kind == LossKind::cross_entropy
                              ? classification<Width>(a, scale)
                              : regression(a, scale);
  const Pair<float> sums = sum_over(own, kThreads);
  if (threadIdx.x != 0) return;
  StepTotals& step_totals = a.block_totals[blockIdx.x];
  step_totals.loss = sums.first * scale + (a.accumulate ? step_totals.loss : 0.0F);
  step_totals.correct = sums.second + (a.accumulate ? step_totals.correct : 0.0F);
  if (!a.accumulate) step_totals.votes = 0;
}

// Left to itself, the assembler would spill registers to fit more blocks.
GPURUN_PACKED_KERNEL(loss, Loss, 4) { loss_body<1>(a); }
GPURUN_PACKED_KERNEL(loss_vector, Loss, 4) { loss_body<kVectorWidth>(a); }

GPURUN_KERNEL(score, Score) {
  const Outputs& o = a.outputs;
  const unsigned first = a.feed->params.first_position;
  if (o.kind != LossKind::cross_entropy) {
    auto* values = static_cast<float*>(a.scores);
    for_each(o.rows * o.width, [&](unsigned i) { values[first * o.width + i] = o.x[i]; });
    return;
  }
  for_each_row(o.rows, o.width, o.lanes, [&](unsigned row, unsigned lane, unsigned width) {
    RowScore score = cross_entropy<1>(o, row, lane, width, [](unsigned, Pack<1>) {});
    score.loss = sum_over(Pair<float>{score.loss, 0}, o.lanes).first;
    if (lane == 0 && width > 0) static_cast<RowScore*>(a.scores)[first + row] = score;
  });
}

GPURUN_KERNEL(vote, Vote) {
  if (blockIdx.x == 0 && threadIdx.x == 0) a.step_totals->votes = a.feed->params.votes;
}

}  // namespace gpurun::kernel
