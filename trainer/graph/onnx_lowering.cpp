#include "trainer/graph/onnx_lowering.h"

#include <algorithm>
#include <numeric>

namespace gpurun::graph {

std::string to_onnx(const Graph& graph, std::span<const float> weights, const onnx::Names& inputs,
                    onnx::Writer& writer) {
  OnnxLowering to(graph, weights, inputs, writer);
  for (int node = 0; node < graph.size(); ++node) to.results_.push_back(graph.node(node).to_onnx(to));
  return to[graph.output()];
}

std::string OnnxLowering::operator[](const Weight& weight) {
  if (!weight) return {};
  std::string& name = stored_[weight.index];
  if (name.empty()) {
    const Parameter& parameter = graph_[weight];
    const std::span<const float> in_memory = weights_.subspan(parameter.offset, parameter.count());
    std::vector<float> values(in_memory.begin(), in_memory.end());
    to_pytorch_layout(parameter, values);
    name = writer_.weights(parameter.name, parameter.shape, values);
  }
  return name;
}

std::string OnnxLowering::over_channels(
    const Value& x, const std::function<std::string(const std::string&)>& function) {
  if (x.shape.kind == ShapeKind::vector) return function((*this)[x]);
  onnx::Ints there(axes_of(x.shape).size() + 1);
  std::iota(there.begin(), there.end(), 0);
  onnx::Ints back = there;
  std::rotate(there.begin() + 1, there.begin() + 2, there.end());
  std::rotate(back.begin() + 1, back.end() - 1, back.end());
  const std::string y = function(writer_.node("Transpose", {(*this)[x]}, {{"perm", there}}));
  return writer_.node("Transpose", {y}, {{"perm", back}});
}

}  // namespace gpurun::graph
