#pragma once

#include <optional>

#include "trainer/backend/cuda/api/cublas.h"
#include "trainer/backend/cuda/module.h"
#include "trainer/backend/cuda/options.h"
#include "trainer/program/operations.h"

namespace gpurun::cuda {

/// A matmul's operands, on the device.
struct MatmulOperands {
  kernel::Reals a, b, bias, c;
};

/// Matmuls by cuBLASLt. It must outlive its tasks, and its stream must outlive it.
class Cublas {
 public:
  /// Throws an Error if the library cannot be loaded or started.
  Cublas(const CudaOptions& options, const Stream& stream);

  /// Nothing if the library has no algorithm for it within `workspace`.
  [[nodiscard]] std::optional<Task> plan(const op::Matmul& o, const MatmulOperands& operands,
                                         const DeviceMemory& workspace) const;

 private:
  void check(int status, const char* call) const;
  [[nodiscard]] Held<LtLayoutHandle> layout(const kernel::Reals& matrix, std::int64_t lines,
                                            std::int64_t columns, bool transposed) const;
  [[nodiscard]] Held<LtMatmulHandle> describe(const op::Matmul& o,
                                              const MatmulOperands& operands) const;
  [[nodiscard]] Held<LtPreferenceHandle> prefer(const MatmulOperands& operands,
                                                std::uint64_t room) const;

  CublasApi api_;
  const Stream& stream_;
  bool tf32_;
  Held<LtHandle> handle_;
};

}  // namespace gpurun::cuda
