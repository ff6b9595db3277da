#pragma once

#include <algorithm>

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/sliding_window.h"

namespace gpurun::graph {

/// [height, width, channels] -> [height', width', channels]. Padding counts as zero in an average,
/// and is left out of a maximum, where it must be narrower than the window.
struct Pool {
  static constexpr std::string_view kName = "pool";
  Value x;
  op::PoolKind kind = op::PoolKind::max;
  SlidingWindow window;

  [[nodiscard]] Uses uses() const { return {{x}}; }
  [[nodiscard]] Shape shape() const {
    const auto sees_input = [](const WindowAxis& s) {
      return std::max(s.pad, s.pad_after()) < s.size;
    };
    ensure(kind != op::PoolKind::max || (sees_input(window.height) && sees_input(window.width)),
           "a maximum has a cell to choose");
    return window.output(x.shape, x.shape.channels);
  }

  TensorId forward(Lowering& to) const {
    const TensorId y = to.tensor(shape());
    TensorId& choice = to.saved();
    if (kind == op::PoolKind::max && to.needs_gradient(x)) {
      choice = to.tensor(Tensor{.dtype = DType::i32, .count = to.options().rows * shape().count()});
    }
    to.emit(op::Pool{kind, window.over(to.options().rows, x.shape), to[x], y, choice});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    const TensorId dx = to.tensor(x.shape);
    to.emit(op::PoolBackward{kind, window.over(to.options().rows, x.shape), dy, to.saved(), dx});
    to.add_gradient(x, dx);
  }

  std::string to_onnx(OnnxLowering& to) const {
    const bool max = kind == op::PoolKind::max;
    if (window.taps() == x.shape.cells() && !window.is_padded()) {
      return to->node(max ? "GlobalMaxPool" : "GlobalAveragePool", {to[x]});
    }
    std::vector<onnx::Attribute> attributes = window.attributes(x.shape);
    if (max) return to->node("MaxPool", {to[x]}, attributes);
    attributes.push_back({"count_include_pad", std::int64_t{1}});
    return to->node("AveragePool", {to[x]}, attributes);
  }
};

}  // namespace gpurun::graph
