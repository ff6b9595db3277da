#pragma once

#include <functional>

#include "trainer/backend/cpu/scratch.h"

namespace gpurun::cpu {

/// A matmul that `rounds_operands`, on a processor that `multiplies_bf16`. Blocks of the operands
/// are rounded into a part's scratch memory, and oneDNN adds up their products in float32.
struct RoundedMatmul {
  /// Leaves out the bias and ReLU, and calls `finish` on each block of the result that is complete.
  void multiply(const Scratch& scratch, int part,
                const std::function<void(const Share&)>& finish) const;

  op::Matmul o;
  const float* a;
  const float* b;
  float* c;
};

}  // namespace gpurun::cpu
