#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// A row's values, in PyTorch's order with the channels first, as a vector or as a single channel.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  Value x;
  Shape row;

  [[nodiscard]] Uses uses() const { return {{x}}; }
  [[nodiscard]] Shape shape() const {
    ensure(row.count() == x.shape.count() && has_one_order(row), "a reshape keeps its values");
    return row;
  }

  /// Whether channels first and channels last are the same to it.
  static bool has_one_order(const Shape& s) { return s.cells() == 1 || s.channels == 1; }

  TensorId forward(Lowering& to) const {
    if (has_one_order(x.shape)) return to[x];
    const TensorId y = to.tensor(row);
    to.emit(op::Transpose{to.options().rows, x.shape.cells(), x.shape.channels, to[x], y});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    const TensorId dx = to.tensor(x.shape);
    to.emit(op::Transpose{to.options().rows, x.shape.channels, x.shape.cells(), dy, dx});
    to.add_gradient(x, dx);
  }

  std::string to_onnx(OnnxLowering& to) const {
    if (row.kind == ShapeKind::vector) return to->node("Flatten", {to[x]});
    onnx::Ints axes = axes_of(row);
    axes.pop_back();
    axes.insert(axes.begin(), {0, row.channels});  // The 0 keeps the rows.
    return to->node("Reshape", {to[x], to->integers(axes)});
  }
};

}  // namespace gpurun::graph
