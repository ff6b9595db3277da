#pragma once

#include <optional>

#include "trainer/backend/cpu/reduction.h"
#include "trainer/backend/cpu/scratch.h"

// Convolutions of 3x3 by Winograd's method. Tiles of the input and the filters are spread into 36
// points each; at each point the channels are mixed by one product; and the results are gathered.
namespace gpurun::cpu {

Task winograd_task(const op::Convolve& o, const Binding& binding, const Scratch& scratch,
                   const std::optional<Reduction>& then);
Task winograd_task(const op::ConvolveBackward& o, const Binding& binding, const Scratch& scratch,
                   const std::optional<Reduction>& then);
Task winograd_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                   const Scratch& scratch);

}  // namespace gpurun::cpu
