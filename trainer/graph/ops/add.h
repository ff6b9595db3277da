#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// The sum of two values of one shape.
struct Add {
  static constexpr std::string_view kName = "add";
  Value a, b;

  [[nodiscard]] Uses uses() const { return {{a, b}}; }
  [[nodiscard]] Shape shape() const {
    ensure(a.shape == b.shape, "the terms of a sum are alike");
    return a.shape;
  }

  TensorId forward(Lowering& to) const {
    const TensorId y = to.tensor(a.shape);
    to.emit(op::Activate{.x = to[a], .addend = to[b], .y = y});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    to.add_gradient(a, dy);
    to.add_gradient(b, dy);
  }

  std::string to_onnx(OnnxLowering& to) const { return to->node("Add", {to[a], to[b]}); }
};

}  // namespace gpurun::graph
