#pragma once

#include "trainer/backend/cpu/scratch.h"

namespace gpurun::cpu {

/// A share of a matmul by oneDNN, on this thread, without its bias and ReLU.
void library_multiply(const op::Matmul& o, const Share& share, const float* a, const float* b,
                      float* c);

}  // namespace gpurun::cpu
