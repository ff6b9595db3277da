#pragma once

#include <string>
#include <string_view>
#include "trainer/graph/graph.h"
#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Adds the embedding of its position to each token of rows that have one length.
struct AddPositions {
  static constexpr std::string_view kName = "add_positions";
  Value x;
  ParameterRef positions;  ///< [length, channels]

  [[nodiscard]] Uses uses() const { return {{x}, {positions}}; }
  [[nodiscard]] Shape shape() const {
    positions.expect({x.shape.width, x.shape.channels});
    return x.shape;
  }

  TensorId forward(Lowering& to) const {
    const std::int64_t width = x.shape.count();
    const TensorId repeated = to.tensor(x.shape);
    const TensorId y = to.tensor(x.shape);
    to.emit(op::CopyRows{to.options().rows, width, {to[positions]}, {repeated, 0, width}});
    to.emit(op::Activate{.x = to[x], .addend = repeated, .y = y});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    if (const auto sum = to.gradient_of(positions))
      to.emit(op::ColumnSum{to.options().rows, x.shape.count(), sum.accumulate, dy, sum.tensor});
    to.add_gradient(x, dy);
  }

  std::string to_onnx(OnnxLowering& to) const { return to->node("Add", {to[x], to[positions]}); }
};

}  // namespace gpurun::graph
