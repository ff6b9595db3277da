#pragma once

#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/kernels/product_arguments.h"

// Matmuls and convolutions by the project's own kernels. They take what workspace there is, and
// work without any.
namespace gpurun::cuda {

void bind_fallback(const op::Matmul& o, Binding& binding);
void bind_fallback(const op::Convolve& o, Binding& binding);
void bind_fallback(const op::ConvolveBackward& o, Binding& binding);
void bind_fallback(const op::ConvolveWeightGradient& o, Binding& binding);

/// For a `value` from 1 to 2^31 - 1.
[[nodiscard]] kernel::Divisor divisor_of(std::int64_t value);

}  // namespace gpurun::cuda
