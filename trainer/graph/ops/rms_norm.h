#pragma once

#include <limits>

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Divides each cell by the root of the mean of its channels' squares.
struct RmsNorm {
  static constexpr std::string_view kName = "rms_norm";
  Value x;
  ParameterRef scale;                                     ///< [channels]
  float epsilon = std::numeric_limits<float>::epsilon();  ///< As in `torch.nn.RMSNorm`.

  [[nodiscard]] Uses uses() const { return {{x}, {scale}}; }
  [[nodiscard]] Shape shape() const {
    scale.expect({x.shape.channels});
    return x.shape;
  }

  TensorId forward(Lowering& to) const {
    const std::int64_t cells = to.cells(x.shape);
    const TensorId statistics = to.saved() = to.tensor(Tensor{.count = 2 * cells});
    const TensorId y = to.tensor(x.shape);
    to.emit(op::LayerNorm{.cells = cells,
                          .channels = x.shape.channels,
                          .x = to[x],
                          .scale = to[scale],
                          .y = y,
                          .statistics = statistics,
                          .epsilon = epsilon,
                          .centered = false});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    const TensorId dx = to.tensor(x.shape);
    const auto [dscale, unused, accumulate] = to.gradients_of(scale, {});
    to.emit(op::LayerNormBackward{.cells = to.cells(x.shape),
                                  .channels = x.shape.channels,
                                  .accumulate = accumulate,
                                  .x = to[x],
                                  .dy = dy,
                                  .statistics = to.saved(),
                                  .scale = to[scale],
                                  .dx = dx,
                                  .dscale = dscale,
                                  .dshift = unused,
                                  .centered = false});
    to.add_gradient(x, dx);
  }

  /// ONNX has an operator for it only from opset 23 on.
  std::string to_onnx(OnnxLowering& to) const {
    return to.over_channels(x, [&](const std::string& cells) {
      const std::string squares = to->node("Mul", {cells, cells});
      const std::string mean = to->node("ReduceMean", {squares}, {{"axes", onnx::Ints{-1}}});
      const std::string root = to->node("Sqrt", {to->node("Add", {mean, to->scalar(epsilon)})});
      return to->node("Mul", {to->node("Div", {cells, root}), to[scale]});
    });
  }
};

}  // namespace gpurun::graph
