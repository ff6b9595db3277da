#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Multiplies each channel by a weight of its own. That is a batch norm with a mean of 0 and a
/// deviation of 1, whose kernel can also add a residual.
struct LayerScale {
  static constexpr std::string_view kName = "layer_scale";
  Value x;
  ParameterRef scale;  ///< [channels]

  [[nodiscard]] Uses uses() const { return {{x}, {scale}}; }
  [[nodiscard]] Shape shape() const {
    scale.expect({x.shape.channels});
    return x.shape;
  }

  struct Neutral {
    TensorId zeros, statistics;
  };
  Neutral neutral(Lowering& to) const {
    const std::int64_t channels = x.shape.channels;
    const Neutral made{to.tensor(Tensor{.count = channels, .stays_float32 = true}),
                       to.tensor(Tensor{.count = 2 * channels})};
    to.emit(op::Zero{made.zeros});
    to.emit(op::Statistics{channels, {}, made.zeros, made.zeros, made.statistics, /*epsilon=*/1});
    return made;
  }
  TensorId scaled(Lowering& to, const Neutral& by, TensorId input) const {
    const TensorId output = to.tensor(x.shape);
    to.emit(op::Normalize{to.cells(x.shape),
                          x.shape.channels,
                          false,
                          input,
                          by.statistics,
                          to[scale],
                          by.zeros,
                          {},
                          output});
    return output;
  }

  TensorId forward(Lowering& to) const { return scaled(to, neutral(to), to[x]); }

  void backward(Lowering& to, TensorId dy) const {
    const Neutral by = neutral(to);
    if (to.graph()[scale].trained()) {
      const std::int64_t channels = x.shape.channels;
      const TensorId sums = to.tensor(Tensor{.dtype = DType::f64, .count = 2 * channels + 1});
      const auto [dscale, unused, accumulate] = to.gradients_of(scale, {});
      to.emit(op::GradientMoments{to.cells(x.shape), channels, accumulate, to[x], dy, by.statistics,
                                  sums, dscale, unused});
    }
    if (to.needs_gradient(x)) to.add_gradient(x, scaled(to, by, dy));
  }

  std::string to_onnx(OnnxLowering& to) const {
    return to.over_channels(x, [&](const std::string& cells) {
      return to->node("Mul", {cells, to[scale]});
    });
  }
};

}  // namespace gpurun::graph
