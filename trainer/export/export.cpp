#include "trainer/export/export.h"

#include <fmt/core.h>

#include <numeric>

#include "common/schema/emit.h"
#include "trainer/data/refuse.h"
#include "trainer/export/array.h"
#include "trainer/export/columns.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::onnx {
namespace {

/// [N, any length] of strings -> [N, length] of ids. ONNX has no operator that cuts a text up.
std::string add_tokens(Writer& graph, const TextFeature& text) {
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

std::string json_list(const Names& names) {
  schema::Node list = schema::Node::list();
  for (const std::string& name : names) list.items.push_back(schema::Node::string(name));
  return schema::to_json(list);
}

std::string in_own_units(Writer& graph, const TargetInfo& target, const std::string& outputs) {
  // A float has too few digits for a large mean beside a small spread.
  const std::string spread =
      graph.node("Mul", {graph.cast(outputs, Type::float64), graph.doubles(target.scale)});
  return graph.node("Add", {spread, graph.doubles(target.mean)});
}

}  // namespace

Export export_model(const StoredModel& model, const std::optional<Ints>& array_axes) {
  const TargetInfo& target = model.target();
  const Preprocessing& preprocessing = model.preprocessing();
  const bool classifies = target.task == Task::classification;
  const Port output{
      classifies ? "probabilities" : "prediction",
      classifies ? Type::float32 : Type::float64,
      {target.outputs()},
      classifies ? "of the classes " + excerpts(target.classes) : "of " + excerpts(target.names)};

  Writer graph;
  std::string x;
  if (preprocessing.text) {
    x = add_tokens(graph, *preprocessing.text);
  } else if (preprocessing.of_table()) {
    x = add_columns(graph, preprocessing, output.name);
  } else {
    x = add_array(graph, preprocessing, array_axes);
  }
  x = gpurun::graph::to_onnx(*model.network().graph, model.weights(), {x}, graph);
  graph.output(classifies ? graph.node("Softmax", {x}) : in_own_units(graph, target, x), output);
  std::vector<std::pair<std::string, std::string>> metadata = {
      {"targets", json_list(target.names)}};
  if (classifies) metadata.emplace_back("classes", json_list(target.classes));
  if (preprocessing.encoding == Encoding::pixels)
    metadata.emplace_back("background", std::to_string(preprocessing.tones.background));
  Names dates;
  for (std::size_t i = 0; i < preprocessing.features.size(); ++i) {
    if (preprocessing.features[i].type == ColumnType::date) dates.push_back(graph.inputs()[i].name);
  }
  metadata.emplace_back("dates", json_list(dates));
  return {graph.model(metadata), graph.inputs(), output};
}

}  // namespace gpurun::onnx
