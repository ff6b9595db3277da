#pragma once

#include <memory>
#include <string>
#include <vector>

#include "trainer/backend/cuda/algorithm.h"
#include "trainer/backend/cuda/api/cublas.h"
#include "trainer/backend/cuda/handles.h"
#include "trainer/backend/cuda/kernels/reals.h"
#include "trainer/backend/cuda/options.h"
#include "trainer/program/operations.h"

namespace gpurun::cuda {

/// A matmul's operands, on the device.
struct MatmulOperands {
  kernel::Reals a, b, bias, c;
  std::int32_t batch = 1;  ///< So many of `a`, `b` and `c` lie end to end.
};

/// Matmuls by cuBLASLt. It must outlive its tasks, and its stream must outlive it.
class Cublas {
 public:
  /// Throws an Error if the library cannot be loaded or started.
  Cublas(const CudaOptions& options, const Stream& stream);

  /// The algorithms that the library suggests for it within `room` bytes at `workspace`.
  [[nodiscard]] Candidates list(const op::Matmul& o, const MatmulOperands& operands,
                                void* workspace, std::int64_t room) const;
  /// Whether factors of float32 may go to the tensor cores.
  [[nodiscard]] bool has_tf32() const { return tf32_; }
  [[nodiscard]] Library library() const;

 private:
  struct Problem;

  void check(int status, const char* call) const;
  [[nodiscard]] UniqueHandle<LtLayoutHandle> layout(const kernel::Reals& matrix, std::int64_t lines,
                                                    std::int64_t columns, bool transposed,
                                                    std::int32_t batch) const;
  [[nodiscard]] UniqueHandle<LtMatmulHandle> describe(const op::Matmul& o,
                                                      const MatmulOperands& operands) const;
  [[nodiscard]] UniqueHandle<LtPreferenceHandle> prefer(const MatmulOperands& operands,
                                                        std::uint64_t room,
                                                        bool tensor_cores) const;
  void suggest(const std::shared_ptr<const Problem>& problem, bool tensor_cores,
               std::vector<Algorithm>& algorithms) const;
  [[nodiscard]] std::string name_of(const LtAlgorithm& algorithm) const;
  [[nodiscard]] bool uses_tensor_cores(const LtAlgorithm& algorithm) const;
  void multiply(const Problem& problem, const LtAlgorithm& algorithm) const;

  CublasApi api_;
  const Stream& stream_;
  bool tf32_;
  UniqueHandle<LtHandle> handle_;
};

}  // namespace gpurun::cuda
