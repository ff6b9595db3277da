#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Turns each head of a query or a key by its token's position, as `op::Rotate` says.
struct Rotary {
  static constexpr std::string_view kName = "rotary";
  Value x;
  Value positions;
  ParameterRef table;  ///< [positions, head size]; a constant.

  [[nodiscard]] Uses uses() const { return {{x, positions}, {table}}; }
  [[nodiscard]] Shape shape() const {
    table.expect({positions.shape.vocabulary, table.shape[1]});
    ensure(x.shape.channels % table.shape[1] == 0 && table.shape[1] % 2 == 0,
           "a head has pairs of values");
    return x.shape;
  }

  TensorId turned(Lowering& to, TensorId input, bool back) const {
    const TensorId y = to.tensor(x.shape);
    const std::int64_t size = table.shape[1];
    to.emit(op::Rotate{to.cells(x.shape), x.shape.channels / size, size, back, input, to[positions],
                       to[table], y});
    return y;
  }

  TensorId forward(Lowering& to) const { return turned(to, to[x], false); }
  void backward(Lowering& to, TensorId dy) const { to.add_gradient(x, turned(to, dy, true)); }

  static std::string to_onnx(OnnxLowering& /*to*/) {
    ensure(false, "a language model is not exported to ONNX");
    return {};
  }
};

}  // namespace gpurun::graph
