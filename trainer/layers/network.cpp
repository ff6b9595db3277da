#include "trainer/layers/network.h"

#include <fmt/core.h>

#include <utility>

#include "trainer/graph/ops/attention.h"
#include "trainer/graph/ops/batch_norm.h"
#include "trainer/graph/ops/concatenate.h"
#include "trainer/graph/ops/next_token.h"
#include "trainer/graph/ops/token_part.h"
#include "trainer/layers/bags.h"
#include "trainer/layers/columns.h"
#include "trainer/layers/ensemble.h"
#include "trainer/layers/layer_table.h"
#include "trainer/layers/transformer.h"

namespace gpurun {
namespace {

/// Refuses a list that ends in the sigmoid output that Keras teaches, in either spelling.
void refuse_sigmoid_output(const std::vector<LayerSpec>& layers, const OutputSpec& target) {
  if (layers.empty() || layers.back().activation != Activation::sigmoid) return;
  const bool apart = layers.back().kind == "sigmoid" && layers.size() > 1;
  const LayerSpec& dense = layers[layers.size() - (apart ? 2 : 1)];
  if (dense.kind != "dense" || (apart && dense.activation != Activation::none)) return;
  if (dense.width != 1 && dense.width != target.count) return;
  refuse_layer(dense,
               fmt::format("a last dense layer of width {} with sigmoid would squeeze all that the "
                           "model knows before the real output layer",
                           dense.width),
               target.task != Task::regression
                   ? "remove it: gpurun adds an output per class, and gives probabilities"
                   : "remove it: gpurun adds the output layer, and scales the target itself");
}

/// Takes the output layer off the end of `layers`, or makes one.
LayerSpec take_output(std::vector<LayerSpec>& layers, const OutputSpec& target,
                      const std::string& where) {
  refuse_sigmoid_output(layers, target);
  if (layers.empty()) return {.width = target.count, .where = where};
  LayerSpec last = layers.back();
  if (last.softmax && target.task == Task::regression) {
    refuse_layer(last, "softmax gives the probabilities of classes, but the target is a number",
                 "remove it, or set `data.task: classification`");
  }
  if (last.softmax && target.task == Task::multilabel) {
    refuse_layer(last, "softmax chooses one class, but a row may have several labels",
                 "remove it, and gpurun adds the right output layer");
  }
  if (last.softmax && last.width != target.count) {
    refuse_layer(last,
                 fmt::format("this softmax layer has {} units, but the target has {} classes",
                             last.width, target.count),
                 "remove it, and gpurun adds the right output layer");
  }
  if (last.kind != "dense" || last.width != target.count || last.activation != Activation::none) {
    return {.width = target.count, .where = last.where};
  }
  layers.pop_back();
  last.softmax = false;
  return last;
}

void add_next_token(Network& network, graph::Graph& graph, const graph::Value& x) {
  if (x.shape.kind != ShapeKind::states) {
    refuse_layer(network.output, "a language model's layers must make its tokens numbers",
                 "start them with `embedding: 128`");
  }
  const std::vector<std::int64_t> shape = {network.input.vocabulary, x.shape.channels};
  Layer{graph, network.rows, network.output, "output"}.limit_size("weights", shape);
  const graph::Value y = graph::NextToken::add_to(
      graph, x,
      graph.declare({"output.weight", shape, Parameter::Init::normal, kLanguageDeviation}));
  network.rows.push_back({"output", 0, "the next token", axes_of(y.shape), shape[0] * shape[1]});
}

void add_layers(Network& network, graph::Graph& graph, graph::Value x, bool of_language) {
  for (std::size_t i = 0; i < network.hidden.size(); ++i) {
    x = Layer{graph, network.rows, network.hidden[i], fmt::format("layers.{}", i)}.add(x);
  }
  if (of_language) {
    add_next_token(network, graph, x);
    return;
  }
  if (x.shape.kind != ShapeKind::vector) {
    refuse_layer(network.output,
                 "the output layer takes a vector, but its input is " + describe(x.shape),
                 x.shape.kind == ShapeKind::tokens
                     ? "start the layers with `embedding: 32` and `global_avg_pool`"
                     : "put `flatten`, `global_avg_pool` or `global_max_pool` before the output");
  }
  Layer{graph, network.rows, network.output, "output"}.add(x);
}

}  // namespace

Network make_network(std::vector<LayerSpec> layers, const Shape& input, const RecordFormat& format,
                     const OutputSpec& outputs, const std::string& where) {
  const bool of_language = outputs.task == Task::language_model;
  Network network{
      .input = input,
      .output = of_language ? LayerSpec{.where = where} : take_output(layers, outputs, where)};
  network.hidden = std::move(layers);

  graph::Graph graph;
  const graph::Value x = graph.input(input, format.first_field());
  if (network.is_ensemble() && network.hidden.size() == 1) {
    add_ensemble(network, graph, x, format, outputs);
  } else if (format.further.width > 0) {
    add_layers(network, graph, x, of_language);
    add_columns_beside(network, graph, format, outputs);
  } else {
    const std::optional<graph::Value> bags = add_bags(network, graph, format, outputs);
    add_layers(network, graph, bags ? graph.add(graph::Concatenate{{x, *bags}}) : x, of_language);
  }
  for (std::size_t i = 0; i < graph.parameters().size(); ++i) {
    graph.parameter(i).per_output |= !of_language && graph.parameter(i).name.starts_with("output.");
  }
  network.adopt(std::move(graph));
  return network;
}

void Network::adopt(graph::Graph&& model) {
  model.finish();
  parameters = model.parameters();
  layout = model.layout();
  for (const graph::BatchNorm& norm : model.all<graph::BatchNorm>()) {
    if (norm.is_frozen(model)) continue;
    has_batch_norm = true;
    (norm.sync ? has_synced_batch_norm : has_unsynced_batch_norm) = true;
    needs_two_rows |= norm.x.shape.cells() == 1;
  }
  uses_cudnn = std::ranges::any_of(parameters, &Parameter::channels_last) ||
               std::ranges::count(model.all<graph::Attention>(), 0, &graph::Attention::dropout) > 0;
  reads_token_types = std::ranges::count(model.all<graph::TokenPart>(),
                                         graph::TokenPart::Part::mark, &graph::TokenPart::part) > 0;
  graph = std::make_shared<const graph::Graph>(std::move(model));
}

const LayerSpec* first_shaping_layer(const std::vector<LayerSpec>& layers) {
  for (const LayerSpec& layer : layers) {
    if (type_of(layer).takes == LayerType::Takes::some_shapes) return &layer;
    if (const LayerSpec* inner = first_shaping_layer(layer.layers)) return inner;
  }
  return nullptr;
}

}  // namespace gpurun
