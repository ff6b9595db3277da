#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Normalises each channel over all rows and cells. Outside training, or if it is frozen, it does
/// so by its running statistics.
struct BatchNorm {
  static constexpr std::string_view kName = "batch_norm";
  Value x;
  ParameterRef scale, shift;                    ///< [channels]
  ParameterRef running_mean, running_variance;  ///< Likewise, in the role of state.
  bool sync = true;  ///< Over the rows of all ranks, where the pass allows.
  float epsilon = op::kNormEpsilon;

  [[nodiscard]] Uses uses() const { return {{x}, {scale, shift, running_mean, running_variance}}; }
  [[nodiscard]] Shape shape() const {
    for (const ParameterRef& weight : uses().weights) weight.expect({x.shape.channels});
    return x.shape;
  }

  [[nodiscard]] bool is_frozen(const Graph& graph) const {
    return !graph[scale].trained() && !graph[shift].trained();
  }

  TensorId find_statistics(Lowering& to) const {
    const std::int64_t cells = to.cells(x.shape);
    const std::int64_t channels = x.shape.channels;
    TensorId sums;
    if (to.options().training && !is_frozen(to.graph())) {
      sums = new_sums(to);
      to.emit(op::Moments{cells, channels, to[x], sums});
      share(to, sums);
    }
    const TensorId statistics = to.tensor(Tensor{.count = 2 * channels});
    to.emit(op::Statistics{channels, sums, to[running_mean], to[running_variance], statistics,
                           epsilon});
    return statistics;
  }

  TensorId forward(Lowering& to) const {
    if (!to.repeats()) to.saved() = find_statistics(to);
    const TensorId y = to.tensor(x.shape);
    to.emit(op::Normalize{.cells = to.cells(x.shape),
                          .channels = x.shape.channels,
                          .x = to[x],
                          .statistics = to.saved(),
                          .scale = to[scale],
                          .shift = to[shift],
                          .y = y});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    if (is_frozen(to.graph())) {
      to.add_gradient(x, scaled(to, dy));
      return;
    }
    const std::int64_t cells = to.cells(x.shape);
    const std::int64_t channels = x.shape.channels;
    const TensorId sums = new_sums(to);
    const auto [dscale, dshift, accumulate] = to.gradients_of(scale, shift);
    to.emit(op::GradientMoments{cells, channels, accumulate, to[x], dy, to.saved(), sums, dscale,
                                dshift});
    if (!to.needs_gradient(x)) return;
    share(to, sums);
    const TensorId dx = to.tensor(x.shape);
    to.emit(op::NormalizeBackward{cells, channels, to[x], dy, to.saved(), to[scale], sums, dx});
    to.add_gradient(x, dx);
  }

  /// dy * scale / deviation, which is to normalise dy with a mean and a shift of zero.
  TensorId scaled(Lowering& to, TensorId dy) const {
    const std::int64_t channels = x.shape.channels;
    const TensorId zeros = to.tensor(Tensor{.count = channels});
    const TensorId statistics = to.tensor(Tensor{.count = 2 * channels});
    const TensorId dx = to.tensor(x.shape);
    to.emit(op::Zero{zeros});
    to.emit(op::Statistics{channels, {}, zeros, to[running_variance], statistics, epsilon});
    to.emit(op::Normalize{
        to.cells(x.shape), channels, false, dy, statistics, to[scale], zeros, {}, dx});
    return dx;
  }

  TensorId new_sums(Lowering& to) const {
    return to.tensor(Tensor{.dtype = DType::f64, .count = 2 * x.shape.channels + 1});
  }
  void share(Lowering& to, TensorId sums) const {
    if (sync && to.options().sync_batch_norm) to.emit(op::AllReduce{.data = sums, .urgent = true});
  }

  std::string to_onnx(OnnxLowering& to) const {
    return to->node("BatchNormalization",
                    {to[x], to[scale], to[shift], to[running_mean], to[running_variance]},
                    {{"epsilon", epsilon}});
  }
};

}  // namespace gpurun::graph
