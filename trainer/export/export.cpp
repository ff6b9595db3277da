#include "trainer/export/export.h"

#include <fmt/core.h>

#include <algorithm>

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

/// Returns its prediction. No input gets the name of the `output`.
std::string add_model(const StoredModel& model, const std::optional<Ints>& array_axes,
                      const std::string& output, Writer& graph) {
  const Preprocessing& preprocessing = model.preprocessing();
  Names inputs;
  if (preprocessing.subwords) {
    inputs = preprocessing.subwords->export_to(graph, model.network().reads_token_types);
    inputs.resize(3);  // The types may be absent.
  } else if (preprocessing.text) {
    inputs = {preprocessing.text->export_to(graph)};
  } else if (!preprocessing.of_table() || preprocessing.encoding == Encoding::pixels) {
    inputs = {export_array(graph, preprocessing, array_axes)};
  }
  if (!preprocessing.features.empty()) {
    const Names further = export_features(graph, preprocessing, output);
    inputs.insert(inputs.end(), further.begin(), further.end());
  }
  const std::string x =
      gpurun::graph::to_onnx(*model.network().graph, model.weights(), inputs, graph);
  return export_targets(graph, model.target(), x);
}

/// Each fold has prepared its images as suited its own training rows.
void require_same_inputs(const Writer& graph, const Preprocessing& own,
                         const Preprocessing& first) {
  const auto is_shared = [&](const Port& port) {
    return std::ranges::count(graph.inputs(), port) > 0;
  };
  if (std::ranges::all_of(graph.inputs_of_part(), is_shared) &&
      own.image.tones.background == first.image.tones.background) {
    return;
  }
  refuse_key("", "the folds' models take their input in different forms, and ONNX has one for all",
             "export one fold, such as fold-1 in the run's folder");
}

void add_dates(const Writer& graph, const Preprocessing& preprocessing, Names& dates) {
  const auto ports = std::span(graph.inputs_of_part()).last(preprocessing.features.size());
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const std::string& name = ports[i].name;
    if (preprocessing.features[i].date() && std::ranges::count(dates, name) == 0)
      dates.push_back(name);
  }
}

}  // namespace

Export export_model(std::span<const StoredModel> models, const std::optional<Ints>& array_axes) {
  const TargetInfo& target = models.front().target();
  const Preprocessing& preprocessing = models.front().preprocessing();
  const bool classifies = target.task != Task::regression;
  const Port output{
      classifies ? "probabilities" : "prediction",
      classifies ? Type::float32 : Type::float64,
      {target.outputs()},
      classifies ? "of the classes " + excerpts(target.classes) : "of " + excerpts(target.names)};

  Writer graph;
  std::string sum;
  Names dates;
  for (std::size_t i = 0; i < models.size(); ++i) {
    if (models.size() > 1) graph.begin_part(fmt::format("fold.{}.", i + 1));
    const std::string own = add_model(models[i], array_axes, output.name, graph);
    sum = i == 0 ? own : graph.node("Add", {sum, own});
    require_same_inputs(graph, models[i].preprocessing(), preprocessing);
    add_dates(graph, models[i].preprocessing(), dates);
  }
  if (const auto count = static_cast<double>(models.size()); count > 1) {
    sum = graph.node("Div",
                     {sum, output.type == Type::float32 ? graph.scalar(static_cast<float>(count))
                                                        : graph.scalar(count)});
  }
  graph.output(sum, output);
  std::vector<std::pair<std::string, std::string>> metadata = {
      {"targets", json_list(target.names)}};
  if (classifies) metadata.emplace_back("classes", json_list(target.classes));
  if (preprocessing.encoding == Encoding::pixels)
    metadata.emplace_back("background", std::to_string(preprocessing.image.tones.background));
  metadata.emplace_back("dates", json_list(dates));
  return {graph.model(metadata), graph.inputs(), output};
}

}  // namespace gpurun::onnx
