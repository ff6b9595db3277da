#pragma once

#include <cstdint>
#include <oneapi/dnnl/dnnl.hpp>
#include <vector>

#include "trainer/backend/cpu/tasks.h"

// The project's use of oneDNN. All that differs between its versions 2 and 3 is in onednn.cpp.
namespace gpurun::cpu {

using Layout = dnnl::memory::desc;

[[nodiscard]] Layout floats(const dnnl::memory::dims& dims, dnnl::memory::format_tag tag);

/// What a primitive does to its result before storing it.
struct Finish {
  bool relu = false;
  bool accumulate = false;
};

/// A convolution's tensors and geometry. An absent bias has an empty layout.
struct ConvolutionShape {
  Layout x, weights, bias, y;
  dnnl::memory::dims strides, pad_before, pad_after;
};

[[nodiscard]] dnnl::matmul::primitive_desc plan_matmul(const Layout& a, const Layout& b,
                                                       const Layout& bias, const Layout& c,
                                                       Finish finish);
[[nodiscard]] dnnl::convolution_forward::primitive_desc plan_convolution(
    const ConvolutionShape& shape, Finish finish);
[[nodiscard]] dnnl::convolution_backward_data::primitive_desc plan_convolution_backward(
    const ConvolutionShape& shape);
[[nodiscard]] dnnl::convolution_backward_weights::primitive_desc plan_weight_gradient(
    const ConvolutionShape& shape);
[[nodiscard]] dnnl::reorder::primitive_desc plan_reorder(const Layout& from, const Layout& to,
                                                         Finish finish);

/// One operand of a primitive. Null `data` stands for the start of the workspace.
struct Argument {
  int role;
  Layout layout;
  void* data;
};

/// Binds a planned primitive to its memory. Its own scratch follows the first `kept_bytes` of the
/// workspace.
[[nodiscard]] Task bind_primitive(const dnnl::primitive_desc_base& plan,
                                  const std::vector<Argument>& arguments, Buffer& workspace,
                                  std::int64_t kept_bytes = 0);

}  // namespace gpurun::cpu
