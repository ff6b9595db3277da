#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/graph/sliding_window.h"

namespace gpurun::graph {

/// [height, width, channels] -> [height', width', filters]
struct Convolution {
  static constexpr std::string_view kName = "convolution";
  Value x;
  SlidingWindow window;
  ParameterRef
      weights;  ///< [filters, channels, height, width], or without the height; `channels_last`.
  ParameterRef bias;  ///< [filters]; optional.

  [[nodiscard]] Uses uses() const { return {{x}, {weights, bias}}; }
  [[nodiscard]] Shape shape() const {
    const std::int64_t filters = weights.shape[0];
    if (x.shape.kind == ShapeKind::image) {
      weights.expect({filters, x.shape.channels, window.height.size, window.width.size});
    } else {
      weights.expect({filters, x.shape.channels, window.width.size});
    }
    bias.expect({filters});
    return window.output(x.shape, filters);
  }

  TensorId forward(Lowering& to) const {
    ensure(to.graph()[weights].channels_last, "filters are stored as the kernels read them");
    const Window w = window.over(to.options().rows, x.shape);
    if (w.taps() == 1) return forward_pointwise(to, w);
    const TensorId y = to.tensor(shape());
    to.emit(op::Convolve{.window = w,
                         .filters = weights.shape[0],
                         .x = to[x],
                         .weights = to[weights],
                         .bias = to[bias],
                         .y = y});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    const Window w = window.over(to.options().rows, x.shape);
    if (w.taps() == 1) {
      backward_pointwise(to, w, dy);
      return;
    }
    const std::int64_t filters = weights.shape[0];
    if (const auto dbias = to.gradient_of(bias)) {
      to.emit(op::ColumnSum{to.cells(shape()), filters, dbias.accumulate, dy, dbias.tensor});
    }
    if (const auto dweights = to.gradient_of(weights)) {
      to.emit(
          op::ConvolveWeightGradient{w, filters, dweights.accumulate, to[x], dy, dweights.tensor});
    }
    if (!to.needs_gradient(x)) return;
    const TensorId dx = to.tensor(x.shape);
    to.emit(op::ConvolveBackward{w, filters, dy, to[weights], dx});
    to.add_gradient(x, dx);
  }

  std::string to_onnx(OnnxLowering& to) const {
    return to->node("Conv", {to[x], to[weights], to[bias]}, window.attributes(x.shape));
  }

  // A kernel of one cell is a matmul over the cells that the stride picks, which a pool gathers.

  [[nodiscard]] bool takes_each_cell() const {
    const auto each = [](const WindowAxis& s) { return s.stride == 1 && s.input == s.output; };
    return each(window.height) && each(window.width);
  }
  [[nodiscard]] Linear pointwise() const {
    const ParameterRef matrix{weights.index, {weights.shape[0], x.shape.channels}};
    return {{x.index, window.output(x.shape, x.shape.channels)}, matrix, bias};
  }

  TensorId forward_pointwise(Lowering& to, const Window& w) const {
    const Linear linear = pointwise();
    TensorId& picked = to.saved();
    picked = takes_each_cell() ? to[x] : to.tensor(linear.x.shape);
    if (!takes_each_cell()) to.emit(op::Pool{op::PoolKind::average, w, to[x], picked});
    return linear.forward_on(to, picked);
  }

  void backward_pointwise(Lowering& to, const Window& w, TensorId dy) const {
    const TensorId dpicked = pointwise().backward_on(to, to.saved(), dy);
    if (!dpicked) return;
    const TensorId dx = takes_each_cell() ? dpicked : to.tensor(x.shape);
    if (!takes_each_cell()) to.emit(op::PoolBackward{op::PoolKind::average, w, dpicked, {}, dx});
    to.add_gradient(x, dx);
  }
};

}  // namespace gpurun::graph
