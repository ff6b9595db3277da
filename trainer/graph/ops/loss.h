#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Holds a model's outputs against the batch's targets. The compiler adds it to a model's graph. In
/// training its result is the step's totals, and otherwise the rows' scores.
struct Loss {
  static constexpr std::string_view kName = "loss";
  Value outputs;
  LossKind kind = LossKind::cross_entropy;
  float label_smoothing = 0;
  Tensor class_weights;  ///< Empty if all classes weigh the same.
  Tensor step_totals;
  Tensor scores;
  bool keeps_outputs = false;  ///< The scores are the outputs, as a regression's always are.

  [[nodiscard]] Uses uses() const { return {{outputs}}; }
  [[nodiscard]] Shape shape() const {
    ensure(outputs.shape.kind == ShapeKind::vector, "a row has one vector of outputs");
    return {};
  }

  TensorId forward(Lowering& to) const {
    const LoweringOptions& options = to.options();
    const std::int64_t width = outputs.shape.channels;
    const TensorId weights = class_weights.count > 0 ? to.tensor(class_weights) : TensorId{};
    const TensorId y = to.tensor(options.training ? step_totals : scores);
    if (options.training) {
      const TensorId dx = to.saved() = to.tensor(outputs.shape);
      to.emit(op::Loss{kind, options.rows, width, label_smoothing, options.accumulate, to[outputs],
                       to.targets(), weights, dx, y});
    } else {
      to.emit(op::Score{keeps_outputs ? LossKind::mse : kind, options.rows, width, label_smoothing,
                        to[outputs], to.targets(), weights, y});
    }
    return y;
  }

  /// One kernel gives the loss and its gradient.
  void backward(Lowering& to, TensorId /*dy*/) const { to.add_gradient(outputs, to.saved()); }

  /// An exported model gives its outputs.
  std::string to_onnx(OnnxLowering& to) const { return to[outputs]; }
};

}  // namespace gpurun::graph
