#pragma once

#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"
#include "trainer/backend/dropout_mask.h"
#include "trainer/backend/packed_rows.h"

namespace gpurun::kernel {

GPURUN_VECTOR_KERNEL(activate, Activate) {
  for_each(a.count / Width, [&](Wide i) {
    Pack<Width> x = load<Width>(a.x, i);
    if (a.addend) x += load<Width>(a.addend, i);
    store(a.y, i,
          pack_of<Width>([&](unsigned k) { return math::activate(a.activation, x.at[k]); }));
  });
}

GPURUN_VECTOR_KERNEL(activate_backward, ActivateBackward) {
  for_each(a.count / Width, [&](unsigned i) {
    const Pack<Width> dy = load<Width>(a.dy, i);
    const Pack<Width> saved = load<Width>(a.saved, i);
    store(a.dx, i, pack_of<Width>([&](unsigned k) {
            return math::activate_backward(a.activation, dy.at[k], saved.at[k]);
          }));
  });
}

/// A thread takes the four elements that one draw serves.
GPURUN_VECTOR_KERNEL(dropout, Dropout) {
  const unsigned groups = (a.width + 3) / 4;
  const float gain = 1.0F / (1.0F - a.rate);
  for_each(a.rows * groups, [&](unsigned i) {
    const unsigned row = i / groups;
    const unsigned first = i % groups * 4;
    unsigned sequence = row;
    unsigned group = first / 4;
    if (a.offsets != nullptr) {
      sequence = row_of_token(a.offsets, a.sequences, row);
      group += first_group_of(row - a.offsets[sequence], a.width);
    }
    const PhiloxWords words = dropout_bits(a.feed->params, a.layer, sequence, group);
    const unsigned bits[] = {words.x, words.y, words.z, words.w};
#pragma unroll
    for (unsigned part = 0; part < 4; part += Width) {
      if (first + part >= a.width) break;
      const unsigned at = (row * a.width + first + part) / Width;
      const Pack<Width> x = load<Width>(a.x, at);
      store(a.y, at, pack_of<Width>([&](unsigned k) {
              return dropout_keeps(bits[part + k], a.rate) ? x.at[k] * gain : 0.0F;
            }));
    }
  });
}

GPURUN_KERNEL(clip_factor, ClipFactor) {
  for_each(1U, [&](unsigned) { *a.factor = math::clip_factor(a.clip_norm, *a.squared_norm); });
}

GPURUN_VECTOR_KERNEL(update, Update) {
  const StepParams params = a.feed->params;
  const float clip = a.clip_factor != nullptr ? *a.clip_factor : 1.0F;
  for_each(a.count / Width, [&](Wide i) {
    const Pack<Width> gradients = load<Width>(a.gradients, i);
    Pack<Width> weights = load<Width>(a.weights, i);
    Pack<Width> first{};
    Pack<Width> second{};
    if (a.first_moment != nullptr) first = load<Width>(a.first_moment, i);
    if (a.second_moment != nullptr) second = load<Width>(a.second_moment, i);
#pragma unroll
    for (unsigned k = 0; k < Width; ++k) {
      const math::WeightAndMoments next =
          math::update(a.kind, a.rule, params, {weights.at[k], first.at[k], second.at[k]},
                       gradients.at[k] * clip);
      weights.at[k] = next.weight;
      first.at[k] = next.first;
      second.at[k] = next.second;
    }
    store(a.weights, i, weights);
    if (a.first_moment != nullptr) store(a.first_moment, i, first);
    if (a.second_moment != nullptr) store(a.second_moment, i, second);
  });
}

}  // namespace gpurun::kernel
