#pragma once

#include <functional>

#include "trainer/backend/cpu/scratch.h"

namespace gpurun::cpu {

/// Some of a matmul's terms, and where their sums go.
struct Summation {
  Index begin, end;
  float* c;
  bool accumulate;
};

/// A matmul that `rounds_operands`, on a processor that `multiplies_bf16`. Blocks of the operands
/// are rounded into a part's scratch memory, and oneDNN adds up their products in float32.
struct RoundedMatmul {
  /// Leaves out the bias and ReLU, and calls `finish` on each block of the result that is complete.
  void multiply(const Share& share, const Summation& sum,
                const std::function<void(const Share&)>& finish) const;

  op::Matmul o;
  const float *a, *b;
  float *room_for_a, *room_for_b;
};

}  // namespace gpurun::cpu
