#pragma once

#include "trainer/backend/cpu/scratch.h"

namespace gpurun::cpu {

/// Whether oneDNN finds instructions for it: AVX-512 BF16 or AMX.
[[nodiscard]] bool multiplies_bf16();

/// A share of a matmul by oneDNN, on this thread, without its bias and ReLU.
void library_multiply(const op::Matmul& o, const Share& share, const float* a, const float* b,
                      float* c);

}  // namespace gpurun::cpu
