#include "trainer/graph/graph.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/error.h"
#include "trainer/graph/ops/input.h"

namespace gpurun::graph {

Value Graph::input(const Shape& shape, const RecordFormat& format, const ChannelScaling& scaling) {
  constexpr std::int64_t kWord = 4;
  const std::int64_t offset = round_up(record_bytes_, kWord);
  record_bytes_ = offset + round_up(format.input_bytes(), offset > 0 ? kWord : 1);
  if (shape.packed) {
    ensure(longest_row_ == 0, "one input is packed");
    longest_row_ = std::min(format.values - 1, shape.width);
  }
  return add(Input{.row = shape, .format = format, .offset = offset, .scaling = scaling});
}

ParameterRef Graph::declare(Parameter parameter) {
  ensure(std::ranges::count(parameters_, parameter.name, &Parameter::name) == 0,
         "a parameter is declared once");
  parameters_.push_back(std::move(parameter));
  return {static_cast<int>(parameters_.size()) - 1, parameters_.back().shape};
}

void Graph::average_weights() {
  std::vector<Parameter> averages;
  for (Parameter& parameter : parameters_) {
    if (!parameter.trained()) continue;
    parameter.average = static_cast<int>(parameters_.size() + averages.size());
    averages.push_back({.name = parameter.name + "_average",
                        .shape = parameter.shape,
                        .per_output = parameter.per_output,
                        .role = Parameter::Role::state,
                        .channels_last = parameter.channels_last});
  }
  for (Parameter& average : averages) declare(std::move(average));
}

std::string dump(const Graph& graph) {
  std::string text;
  for (int i = 0; i < graph.size(); ++i) {
    const Node& node = graph.node(i);
    std::string operands;
    std::string axes;
    const auto append = [](std::string& list, const std::string& item) {
      list += (list.empty() ? "" : ", ") + item;
    };
    for (const Value& value : node.uses.values) append(operands, fmt::format("v{}", value.index));
    for (const ParameterRef& weight : node.uses.weights) {
      if (weight) append(operands, graph[weight].name);
    }
    for (const std::int64_t axis : axes_of(node.shape)) append(axes, std::to_string(axis));
    text += fmt::format("v{} = {}({}) [{}]\n", i, node.name, operands, axes);
  }
  return text;
}

}  // namespace gpurun::graph
