#include "trainer/onnx/export.h"

#include <fmt/core.h>

#include <functional>
#include <numeric>

#include "trainer/data/refuse.h"
#include "trainer/model/layers/shapes.h"
#include "trainer/onnx/columns.h"
#include "trainer/onnx/layers.h"
#include "trainer/spec/schema/emit.h"

namespace gpurun::onnx {
namespace {

std::int64_t product(const Ints& axes) {
  return std::accumulate(axes.begin(), axes.end(), std::int64_t{1}, std::multiplies<>());
}

/// [N, any length] of strings -> [N, length] of ids. ONNX has no operator that cuts a text up.
std::string add_tokens(Graph& graph, const TextFeature& text) {
  const char* unit =
      text.unit == TextSpec::Unit::word ? "words and marks, in lower case" : "characters";
  const std::string tokens = graph.input({"tokens",
                                          Type::string,
                                          {Port::kAnyLength},
                                          fmt::format("a text's {}; then empty strings", unit)});
  Names keys = text.tokens;
  Ints ids(keys.size());
  std::iota(ids.begin(), ids.end(), kFirstToken);
  keys.emplace_back();
  ids.push_back(kPaddingToken);
  const std::string known = graph.look_up(tokens, std::move(keys), std::move(ids), kUnknownToken);
  const std::string padded = graph.node("Pad", {known, graph.integers({0, 0, 0, text.length})});
  return graph.node(
      "Slice", {padded, graph.integers({0}), graph.integers({text.length}), graph.integers({1})});
}

/// Channels last -> channels first, with pixels scaled.
std::string add_array(Graph& graph, const Preprocessing& preprocessing,
                      const std::optional<Ints>& array_axes) {
  const InputShape& shape = preprocessing.input;
  Ints axes = axes_of(shape);
  Port port{"inputs", Type::float32, axes, "values as they were trained on"};
  if (axes.size() > 1 && shape.channels == 1) port.axes.pop_back();
  if (array_axes && product(*array_axes) == product(axes)) port.axes = *array_axes;
  if (shape.kind == InputKind::tokens) {
    port.type = Type::int64;
    port.meaning = fmt::format("token ids from 0 to {}", shape.vocabulary - 1);
  } else if (preprocessing.encoding == Encoding::pixels) {
    port.type = Type::uint8;
    port.meaning = "values from 0 to 255";
  }
  if (port.axes.size() > 1 && shape.channels > 1) port.meaning += ", channels last";

  std::string x = graph.input(port);
  if (port.type == Type::uint8)
    x = graph.node("Div", {graph.cast(x, Type::float32), graph.scalar(255.0F)});
  const bool reshapes = port.axes != axes;
  axes.insert(axes.begin(), -1);
  if (reshapes) x = graph.node("Reshape", {x, graph.integers(axes)});
  if (axes.size() == 2) return x;
  return graph.node("Transpose", {x},
                    {{"perm", axes.size() == 3 ? Ints{0, 2, 1} : Ints{0, 3, 1, 2}}});
}

std::string json_list(const Names& names) {
  schema::Node list = schema::Node::list();
  for (const std::string& name : names) list.items.push_back(schema::Node::string(name));
  return schema::to_json(list);
}

std::string in_own_units(Graph& graph, const TargetInfo& target, const std::string& outputs) {
  const auto floats = [&](const std::vector<double>& values) {
    return graph.floats(std::vector<float>(values.begin(), values.end()));
  };
  return graph.node("Add",
                    {graph.node("Mul", {outputs, floats(target.scale)}), floats(target.mean)});
}

}  // namespace

Export export_model(const StoredModel& model, const std::optional<Ints>& array_axes) {
  const TargetInfo& target = model.target();
  const Preprocessing& preprocessing = model.preprocessing();
  const bool classifies = target.task == Task::classification;
  const Port output{
      classifies ? "probabilities" : "prediction",
      Type::float32,
      {target.outputs()},
      classifies ? "of the classes " + excerpts(target.classes) : "of " + excerpts(target.names)};

  Graph graph;
  std::string x;
  if (preprocessing.text) {
    x = add_tokens(graph, *preprocessing.text);
  } else if (preprocessing.of_table()) {
    x = add_columns(graph, preprocessing, output.name);
  } else {
    x = add_array(graph, preprocessing, array_axes);
  }
  x = add_network(graph, model.network(), model.weights(), x);
  graph.output(classifies ? graph.node("Softmax", {x}) : in_own_units(graph, target, x), output);
  std::vector<std::pair<std::string, std::string>> metadata = {
      {"targets", json_list(target.names)}};
  if (classifies) metadata.emplace_back("classes", json_list(target.classes));
  Names dates;
  for (std::size_t i = 0; i < preprocessing.features.size(); ++i) {
    if (preprocessing.features[i].type == ColumnType::date) dates.push_back(graph.inputs()[i].name);
  }
  metadata.emplace_back("dates", json_list(dates));
  return {graph.model(metadata), graph.inputs(), output};
}

}  // namespace gpurun::onnx
