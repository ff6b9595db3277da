#pragma once

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/backend/cuda/kernels/threads.cuh"
#include "trainer/backend/dropout_mask.h"

namespace gpurun::kernel {

GPURUN_KERNEL(activate, Activate) {
  for_each(a.count, [&](Wide i) {
    a.y.store(i, math::activate(a.activation, a.addend ? a.x[i] + a.addend[i] : a.x[i]));
  });
}

GPURUN_KERNEL(activate_backward, ActivateBackward) {
  for_each(a.count, [&](unsigned i) {
    a.dx.store(i, math::activate_backward(a.activation, a.dy[i], a.saved[i]));
  });
}

/// A thread takes the four elements that one draw serves.
GPURUN_KERNEL(dropout, Dropout) {
  const unsigned groups = (a.width + 3) / 4;
  const float gain = 1.0F / (1.0F - a.rate);
  for_each(a.rows * groups, [&](unsigned i) {
    const unsigned row = i / groups;
    const unsigned first = i % groups * 4;
    const PhiloxWords words = dropout_bits(a.feed->controls, a.layer, row, first / 4);
    const auto drop = [&](unsigned column, unsigned bits) {
      const unsigned at = row * a.width + column;
      if (column < a.width) a.y.store(at, dropout_keeps(bits, a.rate) ? a.x[at] * gain : 0.0F);
    };
    drop(first, words.x);
    drop(first + 1, words.y);
    drop(first + 2, words.z);
    drop(first + 3, words.w);
  });
}

GPURUN_KERNEL(update, Update) {
  const Controls controls = a.feed->controls;
  const float clip =
      a.squared_norm != nullptr ? math::clip_factor(a.clip_norm, *a.squared_norm) : 1.0F;
  for_each(a.count, [&](Wide i) {
    const math::UpdateState next =
        math::update(a.kind, a.rule, controls,
                     {a.weights[i], a.first_moment != nullptr ? a.first_moment[i] : 0.0F,
                      a.second_moment != nullptr ? a.second_moment[i] : 0.0F},
                     a.gradients[i] * clip);
    a.weights[i] = next.weight;
    if (a.first_moment != nullptr) a.first_moment[i] = next.first;
    if (a.second_moment != nullptr) a.second_moment[i] = next.second;
  });
}

}  // namespace gpurun::kernel
