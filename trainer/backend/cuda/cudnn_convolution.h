#pragma once

#include <cstdint>

#include "trainer/backend/cuda/cudnn_graph.h"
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
  bool bf16 = false;  ///< All tensors are; the sums are float32 all the same.
  void* x = nullptr;
  void* weights = nullptr;
  void* y = nullptr;
  void* bias = nullptr;  ///< If present, it is added to a forward pass.
  bool relu = false;     ///< After the bias.
};

void add_convolution(DnnGraph& graph, const ConvolutionPass& pass);

}  // namespace gpurun::cuda
