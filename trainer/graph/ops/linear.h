#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Maps the channels of each cell: [..., features] -> [..., units]
struct Linear {
  static constexpr std::string_view kName = "linear";
  Value x;
  ParameterRef weights;     ///< [units, features]
  ParameterRef bias;        ///< [units]; optional.
  bool transposed = false;  ///< The weights are [features, units], as GPT-2's are.

  [[nodiscard]] Uses uses() const { return {{x}, {weights, bias}}; }
  [[nodiscard]] Shape shape() const {
    Shape y = x.shape;
    y.channels = weights.shape[transposed ? 1 : 0];
    weights.expect(transposed ? std::vector{x.shape.channels, y.channels}
                              : std::vector{y.channels, x.shape.channels});
    bias.expect({y.channels});
    return y;
  }

  TensorId forward(Lowering& to) const { return forward_on(to, to[x]); }
  void backward(Lowering& to, TensorId dy) const { to.add_gradient(x, backward_on(to, to[x], dy)); }

  // These take any tensor of x's shape.
  TensorId forward_on(Lowering& to, TensorId input) const {
    const TensorId y = to.tensor(shape());
    to.emit(op::Matmul{.m = to.cells(x.shape),
                       .n = shape().channels,
                       .k = x.shape.channels,
                       .transpose_b = !transposed,
                       .a = input,
                       .b = to[weights],
                       .bias = to[bias],
                       .c = y});
    return y;
  }

  /// Returns the input's gradient, if x needs one.
  TensorId backward_on(Lowering& to, TensorId input, TensorId dy) const {
    const std::int64_t cells = to.cells(x.shape);
    const std::int64_t units = shape().channels;
    const std::int64_t features = x.shape.channels;
    if (const auto dbias = to.gradient_of(bias)) {
      to.emit(op::ColumnSum{cells, units, dbias.accumulate, dy, dbias.tensor});
    }
    if (const auto dweights = to.gradient_of(weights)) {
      to.emit(op::Matmul{.m = transposed ? features : units,
                         .n = transposed ? units : features,
                         .k = cells,
                         .transpose_a = true,
                         .accumulate = dweights.accumulate,
                         .a = transposed ? input : dy,
                         .b = transposed ? dy : input,
                         .c = dweights.tensor});
    }
    if (!to.needs_gradient(x)) return {};
    const TensorId dx = to.tensor(x.shape);
    to.emit(op::Matmul{.m = cells,
                       .n = features,
                       .k = units,
                       .transpose_b = transposed,
                       .a = dy,
                       .b = to[weights],
                       .c = dx});
    return dx;
  }

  /// With channels first, that is a convolution with a kernel of one cell.
  std::string to_onnx(OnnxLowering& to) const {
    if (x.shape.kind == ShapeKind::vector) {
      return to->node("Gemm", {to[x], to[weights], to[bias]}, {{"transB", std::int64_t{1}}});
    }
    if (x.shape.kind == ShapeKind::states) {
      const std::string y = to->node(
          "MatMul", {to[x], transposed ? to[weights] : to->node("Transpose", {to[weights]})});
      return bias ? to->node("Add", {y, to[bias]}) : y;
    }
    return to->node("Conv", {to[x], to.stored(weights, axes_of(x.shape).size() + 1), to[bias]});
  }
};

}  // namespace gpurun::graph
