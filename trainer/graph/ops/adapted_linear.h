#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/ops/linear.h"

namespace gpurun::graph {

/// A linear layer with LoRA: base(x) + gain up(down(dropped)), where `dropped` is x or its dropout.
struct AdaptedLinear {
  static constexpr std::string_view kName = "adapted_linear";
  Linear base;
  Value dropped;
  ParameterRef down;  ///< [rank, features]
  ParameterRef up;    ///< [units, rank]
  float gain = 1;

  [[nodiscard]] Uses uses() const {
    return {{base.x, dropped}, {base.weights, base.bias, down, up}};
  }
  [[nodiscard]] Shape shape() const {
    up.expect({base.shape().channels, narrow().channels});
    return base.shape();
  }
  [[nodiscard]] Shape narrow() const { return Linear{dropped, down}.shape(); }

  static TensorId times(Lowering& to, float gain, TensorId x, const Shape& shape) {
    const TensorId y = to.tensor(shape);
    to.emit(op::Multiply{.gain = gain, .a = x, .y = y});
    return y;
  }
  /// Adds a product to `sum`: within the matmul, where that can accumulate.
  static TensorId add_product(Lowering& to, op::Matmul product, TensorId sum, const Shape& shape) {
    product.accumulate = !to.options().bf16;
    product.c = product.accumulate ? sum : to.tensor(shape);
    to.emit(product);
    if (product.accumulate) return sum;
    const TensorId y = to.tensor(shape);
    to.emit(op::Activate{.x = product.c, .addend = sum, .y = y});
    return y;
  }

  TensorId forward(Lowering& to) const {
    to.saved() = times(to, gain, Linear{dropped, down}.forward(to), narrow());
    const op::Matmul widen{.m = to.cells(narrow()),
                           .n = up.shape[0],
                           .k = up.shape[1],
                           .transpose_b = true,
                           .a = to.saved(),
                           .b = to[up]};
    return add_product(to, widen, base.forward(to), shape());
  }

  void backward(Lowering& to, TensorId dy) const {
    const std::int64_t cells = to.cells(narrow());
    const std::int64_t rank = up.shape[1];
    const std::int64_t features = dropped.shape.channels;
    const auto weight_gradient = [&](const ParameterRef& weight, TensorId a, TensorId b) {
      const auto gradient = to.gradient_of(weight);
      if (!gradient) return;
      to.emit(op::Matmul{.m = weight.shape[0],
                         .n = weight.shape[1],
                         .k = cells,
                         .transpose_a = true,
                         .accumulate = gradient.accumulate,
                         .a = a,
                         .b = b,
                         .c = gradient.tensor});
    };
    weight_gradient(up, dy, to.saved());
    const TensorId unscaled = to.tensor(narrow());
    to.emit(
        op::Matmul{.m = cells, .n = rank, .k = up.shape[0], .a = dy, .b = to[up], .c = unscaled});
    const TensorId dnarrow = times(to, gain, unscaled, narrow());
    weight_gradient(down, dnarrow, to[dropped]);

    const TensorId dx = base.backward_on(to, to[base.x], dy);
    if (!dx) return;
    op::Matmul back{.m = cells, .n = features, .k = rank, .a = dnarrow, .b = to[down]};
    if (dropped.index == base.x.index) {
      to.add_gradient(dropped, add_product(to, back, dx, dropped.shape));
      return;
    }
    back.c = to.tensor(dropped.shape);
    to.emit(back);
    to.add_gradient(dropped, back.c);
    to.add_gradient(base.x, dx);
  }

  std::string to_onnx(OnnxLowering& to) const {
    std::string y = to[dropped];
    for (const ParameterRef& weight : {down, up})
      y = to->node("MatMul", {y, to->node("Transpose", {to[weight]})});
    return to->node("Add", {base.to_onnx(to), to->node("Mul", {y, to->scalar(gain)})});
  }
};

}  // namespace gpurun::graph
