#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// The product of two values of one shape, as in a gate.
struct Multiply {
  static constexpr std::string_view kName = "multiply";
  Value a, b;

  [[nodiscard]] Uses uses() const { return {{a, b}}; }
  [[nodiscard]] Shape shape() const {
    ensure(a.shape == b.shape, "the factors of a product are alike");
    return a.shape;
  }

  TensorId product(Lowering& to, TensorId one, TensorId other) const {
    const TensorId y = to.tensor(a.shape);
    to.emit(op::Multiply{.a = one, .b = other, .y = y});
    return y;
  }

  TensorId forward(Lowering& to) const { return product(to, to[a], to[b]); }

  void backward(Lowering& to, TensorId dy) const {
    if (to.needs_gradient(a)) to.add_gradient(a, product(to, to[b], dy));
    if (to.needs_gradient(b)) to.add_gradient(b, product(to, to[a], dy));
  }

  std::string to_onnx(OnnxLowering& to) const { return to->node("Mul", {to[a], to[b]}); }
};

}  // namespace gpurun::graph
