#pragma once

#include <string>
#include <string_view>
#include "trainer/graph/graph.h"
#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// A sequence as a transformer's states, or the other way round. They differ only in ONNX.
struct View {
  static constexpr std::string_view kName = "view";
  Value x;

  [[nodiscard]] Uses uses() const { return {{x}}; }
  [[nodiscard]] Shape shape() const {
    Shape y = x.shape;
    y.kind = y.kind == ShapeKind::states ? ShapeKind::sequence : ShapeKind::states;
    return y;
  }

  TensorId forward(Lowering& to) const { return to[x]; }
  static void backward(Lowering& /*to*/, TensorId /*dy*/) {}

  std::string to_onnx(OnnxLowering& to) const {
    return to->node("Transpose", {to[x]}, {{"perm", onnx::Ints{0, 2, 1}}});
  }
};

}  // namespace gpurun::graph
