#include "trainer/graph/onnx_lowering.h"

#include <algorithm>
#include <numeric>

namespace gpurun::graph {

std::string to_onnx(const Graph& graph, std::span<const float> weights, const onnx::Names& inputs,
                    onnx::Writer& writer) {
  OnnxLowering to(graph, weights, inputs, writer);
  for (int node = 0; node < graph.size(); ++node)
    to.results_.push_back(graph.node(node).to_onnx(to));
  return to[graph.output()];
}

std::string OnnxLowering::stored(const ParameterRef& weight, std::size_t axes) {
  const Parameter& parameter = graph_.for_inference(weight);
  const std::string key = parameter.name + (axes > weight.shape.size() ? "/kernel" : "");
  std::string& name = stored_[key];
  if (name.empty()) {
    const std::span<const float> in_memory = weights_.subspan(parameter.offset, parameter.count());
    std::vector<float> values(in_memory.begin(), in_memory.end());
    to_pytorch_layout(parameter, values);
    onnx::Ints shape = weight.shape;
    shape.resize(axes, 1);
    name = writer_.weights(key, shape, values);
  }
  return name;
}

std::string OnnxLowering::over_channels(
    const Value& x, const std::function<std::string(const std::string&)>& function) {
  const ShapeKind kind = x.shape.kind;
  if (kind == ShapeKind::vector || kind == ShapeKind::states) return function((*this)[x]);
  onnx::Ints there(axes_of(x.shape).size() + 1);
  std::iota(there.begin(), there.end(), 0);
  onnx::Ints back = there;
  std::rotate(there.begin() + 1, there.begin() + 2, there.end());
  std::rotate(back.begin() + 1, back.end() - 1, back.end());
  const std::string y = function(writer_.node("Transpose", {(*this)[x]}, {{"perm", there}}));
  return writer_.node("Transpose", {y}, {{"perm", back}});
}

}  // namespace gpurun::graph
