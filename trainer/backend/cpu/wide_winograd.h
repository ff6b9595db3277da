#pragma once

#include "trainer/backend/cpu/scratch.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/backend/cpu/winograd_tiles.h"

// Winograd's method for layers whose weights' points would outgrow the caches. The threads share
// the points of a band of inputs, and each works through blocks of its own filters.
namespace gpurun::cpu {

[[nodiscard]] Task wide_winograd_task(const op::Convolve& o, const Binding& binding,
                                      const Scratch& scratch, const PackTap& pack_tap);
[[nodiscard]] Task wide_winograd_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                                      const Scratch& scratch);

}  // namespace gpurun::cpu
