#pragma once

#include <vector>

#include "trainer/backend/arithmetic/ensembles.h"
#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/ops/concatenate.h"

namespace gpurun::graph {

/// The outputs of an ensemble, from those of its members, as `math::average_row` says.
struct Average {
  static constexpr std::string_view kName = "average";
  std::vector<Value> members;
  Averaging kind = Averaging::plain;
  float mean = 0;

  [[nodiscard]] Uses uses() const { return {members}; }
  [[nodiscard]] Shape shape() const { return members.at(0).shape; }

  TensorId forward(Lowering& to) const {
    const TensorId all = Concatenate{members}.forward(to);
    const TensorId y = to.tensor(shape());
    to.emit(
        op::Average{kind, to.options().rows, std::ssize(members), shape().channels, mean, all, y});
    return y;
  }

  /// Members that learnt from their average's error would be one network, and make their mistakes
  /// together. So `Loss` gives each the gradient of its own.
  static void backward(Lowering& /*to*/, TensorId /*dy*/) {}

  std::string to_onnx(OnnxLowering& to) const {
    const bool of_classes = kind == Averaging::probabilities;
    onnx::Names parts;
    for (const Value& member : members)
      parts.push_back(of_classes ? to->node("Softmax", {to[member]}) : to[member]);
    std::string y = to->node("Mean", parts);
    if (of_classes) return to->node("Log", {to->node("Add", {y, to->scalar(1e-30F)})});
    if (kind == Averaging::plain) return y;
    y = to->node("Clip", {y, to->scalar(-math::kMostLogarithm), to->scalar(math::kMostLogarithm)});
    y = to->node("Sub", {to->node("Exp", {y}), to->scalar(1.0F)});
    return to->node("Mul", {y, to->scalar(mean)});
  }
};

/// Has no members unless the graph is an ensemble.
[[nodiscard]] inline Average final_average(const Graph& graph) {
  const std::vector<Average> all = graph.all<Average>();
  return all.empty() ? Average{} : all.back();
}

}  // namespace gpurun::graph
