#pragma once

#include "trainer/backend/cuda/binding.h"

// Attention by cuBLASLt's batched matmuls, as `BatchedAttention` describes it.
namespace gpurun::cuda {

/// Null if it is to be tried.
[[nodiscard]] const char* why_not_matmuls(const op::Attention& a, bool backward, const Binding& b);

/// False, with nothing bound, if the library declines one of the products.
[[nodiscard]] bool by_matmuls(const op::Attend& o, Binding& b);
[[nodiscard]] bool by_matmuls(const op::AttendBackward& o, Binding& b);

}  // namespace gpurun::cuda
