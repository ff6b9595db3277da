#pragma once

#include <cublasLt.h>

#include <cstdint>
#include <string>

#include "tests/simulated_gpu/libraries/operand.h"

namespace gpurun::simulated {

/// A batch of column-major matrices as they are stored, before any transposition.
struct Layout {
  cudaDataType type = CUDA_R_32F;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t leading = 0;
  std::int32_t batch = 1;
  std::int64_t stride = 0;  // From one matrix to the next, in elements.
  int unsimulated = -1;     // An attribute that was set although the stand-in cannot honour it.

  /// Dense, it is [columns, rows] of one matrix or of its transpose.
  [[nodiscard]] Operand operand(bool transposed = false) const;
  [[nodiscard]] std::size_t stride_bytes() const;
  /// From the first matrix's start to the last one's end.
  [[nodiscard]] std::size_t bytes() const {
    return (batch - 1) * stride_bytes() + operand().bytes();
  }
  bool operator==(const Layout&) const = default;
};

/// Host memory for the operands of one product.
struct MatmulMemory {
  const void* a = nullptr;
  const void* b = nullptr;
  const void* c = nullptr;  // Null where beta is 0.
  void* d = nullptr;
  const void* bias = nullptr;
};

/// D = epilogue(alpha * op(A) * op(B) + beta * C), as its descriptors give it.
struct Matmul {
  Layout a, b, c, d;
  std::int32_t compute = CUBLAS_COMPUTE_32F;
  std::int32_t scale = CUDA_R_32F;
  std::int32_t operation_a = CUBLAS_OP_N;
  std::int32_t operation_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;

  /// Why the descriptors contradict each other or their documentation; empty if they do not.
  [[nodiscard]] std::string contradiction() const;
  /// Whether there is an algorithm for it on a card of this compute capability.
  [[nodiscard]] bool supported(int major) const;
  /// Equal for equal products.
  [[nodiscard]] std::uint64_t fingerprint() const;
  /// Empty where the epilogue has none.
  [[nodiscard]] Operand bias() const;
  /// One product of the batch. The sum over k starts at `first_term`, and wraps around.
  void run(float alpha, float beta, bool tf32, bool wrong, std::size_t first_term,
           const MatmulMemory& memory) const;
  /// Where the operands of one product of the batch are.
  [[nodiscard]] MatmulMemory within_batch(const MatmulMemory& first, std::int32_t index) const;
};

}  // namespace gpurun::simulated
