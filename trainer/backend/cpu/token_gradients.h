#pragma once

#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

/// The backward pass of a `TokenConvolution` and of its embedding. Each cell adds its gradient to
/// the lines of the table that it was made from, and two small products pass that on.
[[nodiscard]] Task token_gradients_task(const op::ConvolveWeightGradient& o,
                                        const op::ConvolveBackward& back,
                                        const op::EmbedBackward& last, const Binding& binding);

}  // namespace gpurun::cpu
