#include "trainer/export/export.h"

#include "common/schema/emit.h"
#include "trainer/data/encoders/row_encoder.h"
#include "trainer/data/encoders/targets.h"
#include "trainer/data/refuse.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::onnx {
namespace {

std::string json_list(const Names& names) {
  schema::Node list = schema::Node::list();
  for (const std::string& name : names) list.items.push_back(schema::Node::string(name));
  return schema::to_json(list);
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
  Names inputs;
  if (preprocessing.subwords) {
    inputs = preprocessing.subwords->export_to(graph, model.network().reads_token_types);
    inputs.resize(3);  // The types may be absent.
  } else if (preprocessing.text) {
    inputs = {preprocessing.text->export_to(graph)};
  } else if (preprocessing.of_table()) {
    inputs = {export_features(graph, preprocessing, output.name)};
  } else {
    inputs = {export_array(graph, preprocessing, array_axes)};
  }
  const std::string x =
      gpurun::graph::to_onnx(*model.network().graph, model.weights(), inputs, graph);
  graph.output(export_targets(graph, target, x), output);
  std::vector<std::pair<std::string, std::string>> metadata = {
      {"targets", json_list(target.names)}};
  if (classifies) metadata.emplace_back("classes", json_list(target.classes));
  if (preprocessing.encoding == Encoding::pixels)
    metadata.emplace_back("background", std::to_string(preprocessing.image.tones.background));
  Names dates;
  for (std::size_t i = 0; i < preprocessing.features.size(); ++i) {
    if (preprocessing.features[i].date()) dates.push_back(graph.inputs()[i].name);
  }
  metadata.emplace_back("dates", json_list(dates));
  return {graph.model(metadata), graph.inputs(), output};
}

}  // namespace gpurun::onnx
