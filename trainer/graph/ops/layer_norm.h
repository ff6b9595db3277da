#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Normalises each cell over its channels.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  Value x;
  ParameterRef scale, shift;  ///< [channels]
  float epsilon = op::kNormEpsilon;

  [[nodiscard]] Uses uses() const { return {{x}, {scale, shift}}; }
  [[nodiscard]] Shape shape() const {
    for (const ParameterRef& weight : uses().weights) weight.expect({x.shape.channels});
    return x.shape;
  }

  TensorId forward(Lowering& to) const {
    const std::int64_t cells = to.cells(x.shape);
    const TensorId statistics = to.saved() = to.tensor(Tensor{.count = 2 * cells});
    const TensorId y = to.tensor(x.shape);
    to.emit(op::LayerNorm{cells, x.shape.channels, to[x], to[scale], to[shift], y, statistics,
                          epsilon});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    const TensorId dx = to.tensor(x.shape);
    const auto [dscale, dshift, accumulate] = to.gradients_of(scale, shift);
    to.emit(op::LayerNormBackward{to.cells(x.shape), x.shape.channels, accumulate, to[x], dy,
                                  to.saved(), to[scale], dx, dscale, dshift});
    to.add_gradient(x, dx);
  }

  std::string to_onnx(OnnxLowering& to) const {
    return to.over_channels(x, [&](const std::string& cells) {
      return to->node("LayerNormalization", {cells, to[scale], to[shift]}, {{"epsilon", epsilon}});
    });
  }
};

}  // namespace gpurun::graph
