#pragma once

#include <vector>

#include "trainer/backend/arithmetic/ensembles.h"
#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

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
    const std::int64_t rows = to.options().rows;
    const std::int64_t outputs = shape().channels;
    const std::int64_t all = std::ssize(members) * outputs;
    op::Rows place{to.tensor(Tensor{.count = rows * all}), 0, all};
    for (const Value& member : members) {
      to.emit(op::CopyRows{rows, outputs, {to[member], 0, outputs}, place});
      place.first += outputs;
    }
    const TensorId y = to.tensor(shape());
    to.emit(op::Average{kind, rows, std::ssize(members), outputs, mean, place.tensor, y});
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
