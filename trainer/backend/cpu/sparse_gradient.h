#pragma once

#include "trainer/backend/cpu/scratch.h"
#include "trainer/backend/cpu/tasks.h"

// Behind a max pool only the chosen cells have a gradient, and ReLU or a later pool leaves still
// fewer. A convolution's backward pass then works through a list of those.
namespace gpurun::cpu {

/// Keeps what the lists are made from, for a pool that `has_sparse_gradient`.
Task sparse_gradient_task(const op::PoolBackward& o, const Binding& binding);

Task sparse_task(const op::ConvolveBackward& o, const Binding& binding, const Scratch& scratch);
Task sparse_task(const op::ConvolveWeightGradient& o, const Binding& binding,
                 const Scratch& scratch);

}  // namespace gpurun::cpu
