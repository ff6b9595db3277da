#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Vectors, end to end.
struct Concatenate {
  static constexpr std::string_view kName = "concatenate";
  std::vector<Value> parts;

  [[nodiscard]] Uses uses() const { return {parts}; }
  [[nodiscard]] Shape shape() const {
    Shape y{.channels = 0};
    for (const Value& part : parts) {
      ensure(part.shape.kind == ShapeKind::vector, "what is concatenated is vectors");
      y.channels += part.shape.channels;
    }
    return y;
  }

  TensorId forward(Lowering& to) const {
    op::Rows place{to.tensor(shape()), 0, shape().channels};
    for (const Value& part : parts) {
      const std::int64_t width = part.shape.channels;
      to.emit(op::CopyRows{to.options().rows, width, {to[part], 0, width}, place});
      place.first += width;
    }
    return place.tensor;
  }

  void backward(Lowering& to, TensorId dy) const {
    op::Rows place{dy, 0, shape().channels};
    for (const Value& part : parts) {
      const std::int64_t width = part.shape.channels;
      if (to.needs_gradient(part)) {
        const TensorId dx = to.tensor(part.shape);
        to.emit(op::CopyRows{to.options().rows, width, place, {dx, 0, width}});
        to.add_gradient(part, dx);
      }
      place.first += width;
    }
  }

  std::string to_onnx(OnnxLowering& to) const {
    onnx::Names names;
    for (const Value& part : parts) names.push_back(to[part]);
    return to->node("Concat", names, {{"axis", std::int64_t{1}}});
  }
};

}  // namespace gpurun::graph
