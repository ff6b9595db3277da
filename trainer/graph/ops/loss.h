#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/ops/average.h"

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
  Average ensemble;            ///< That which gives the outputs, if it has members.

  [[nodiscard]] Uses uses() const {
    Uses used = ensemble.uses();
    used.values.push_back(outputs);
    return used;
  }
  [[nodiscard]] Shape shape() const {
    ensure(outputs.shape.kind == ShapeKind::vector, "a row has one vector of outputs");
    return {};
  }

  TensorId forward(Lowering& to) const {
    const LoweringOptions& options = to.options();
    const std::int64_t width = outputs.shape.channels;
    const TensorId weights = weights_of_classes(to);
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
  void backward(Lowering& to, TensorId /*dy*/) const {
    to.add_gradient(outputs, to.saved());
    for (const Value& member : ensemble.members) to.add_gradient(member, own_gradient(to, member));
  }

  TensorId own_gradient(Lowering& to, const Value& member) const {
    const TensorId dx = to.tensor(member.shape);
    if (ensemble.kind == Averaging::logarithms) {
      to.emit(op::DevianceGradient{ensemble.mean, to[member], to.targets(), dx});
      return dx;
    }
    const TensorId unread = to.tensor(Tensor{.count = step_totals.count, .stays_float32 = true});
    to.emit(op::Loss{kind, to.options().rows, member.shape.channels, label_smoothing, false,
                     to[member], to.targets(), weights_of_classes(to), dx, unread});
    return dx;
  }

  TensorId weights_of_classes(Lowering& to) const {
    return class_weights.count > 0 ? to.tensor(class_weights) : TensorId{};
  }

  /// An exported model gives its outputs.
  std::string to_onnx(OnnxLowering& to) const { return to[outputs]; }
};

}  // namespace gpurun::graph
