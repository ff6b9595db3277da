#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "trainer/backend/cuda/api/cudnn.h"
#include "trainer/backend/cuda/module.h"
#include "trainer/backend/cuda/options.h"
#include "trainer/program/window.h"

namespace gpurun::cuda {

/// One of a convolution's three passes, with device addresses. The tensor that it computes is
/// `y`, `x` or `weights`; the others, or their gradients, are read.
struct ConvolutionPass {
  enum class Result { y, x, weights };
  Result result = Result::y;
  Window window;
  std::int64_t filters = 0;
  bool accumulate = false;
  bool bf16 = false;  ///< All three tensors are; the sums are float32 all the same.
  void* x = nullptr;
  void* weights = nullptr;
  void* y = nullptr;
};

/// A pass that is ready to be queued.
struct ConvolutionPlan {
  Task task;
  std::int64_t workspace_bytes = 0;
};

/// Convolutions by cuDNN's backend API. It must outlive its tasks, and its stream must outlive it.
class Cudnn {
 public:
  /// Throws an Error if the library cannot be loaded or started.
  Cudnn(const CudaOptions& options, const Stream& stream);

  /// cuDNN's first choice among the plans that fit the `room` bytes at `workspace` and keep the
  /// precision and determinism asked for, and whose task `works`; nothing if there is none. Left to
  /// itself, it can ask for gigabytes.
  [[nodiscard]] std::optional<ConvolutionPlan> plan(
      const ConvolutionPass& pass, void* workspace, std::int64_t room,
      const std::function<bool(const Task&)>& works) const;

 private:
  CudnnApi api_;
  bool tf32_;
  bool deterministic_;
  Held<DnnHandle> handle_;
};

}  // namespace gpurun::cuda
