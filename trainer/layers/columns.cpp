#include "trainer/layers/columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

#include "trainer/graph/ops/activation.h"
#include "trainer/graph/ops/add.h"
#include "trainer/graph/ops/bins.h"
#include "trainer/graph/ops/concatenate.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/graph/ops/multiply.h"
#include "trainer/graph/ops/pool.h"
#include "trainer/graph/ops/reshape.h"
#include "trainer/layers/layer.h"

namespace gpurun {
namespace {

/// The optimiser passes over every term's vector at each step, so these are short.
constexpr std::int64_t kShortestTermVector = 16;
constexpr std::int64_t kLongestTermVector = 32;
/// Without much of it, rare terms are learnt by heart within an epoch or two. But a number is
/// predicted too near the mean if the words that tell it are often dropped.
constexpr float kTermDropoutForClasses = 0.5F;
constexpr float kTermDropout = 0.1F;
constexpr float kTermDeviation = 0.01F;
constexpr ParameterGroup kTermVectors{.rate_scale = 0.3F};

constexpr std::int64_t kColumnsWidth = 128;
constexpr std::int64_t kColumnsBins = 8;
constexpr std::int64_t kMostColumnsBins = 1024;
constexpr float kColumnsDropout = 0.1F;

std::string of_columns(std::string_view part) { return fmt::format("{}{}", kColumnsPrefix, part); }

graph::Value binned_columns(graph::Graph& graph, const RecordFormat& columns) {
  graph::Bins op{.x = graph.input({.channels = columns.width}, columns), .numbers = columns.values};
  if (op.numbers > 0 && op.numbers * kColumnsBins <= kMostColumnsBins) {
    op.knots = graph.declare({.name = of_columns("knots"),
                              .shape = {3, op.numbers, kColumnsBins},
                              .init = Parameter::Init::quantiles,
                              .role = Parameter::Role::state});
  }
  op.gates = graph.declare(
      {.name = of_columns("gates"), .shape = {columns.width}, .init = Parameter::Init::ones});
  return graph.add(op);
}

graph::Value hidden_layer(const Layer& layer, const graph::Value& x) {
  graph::Graph& graph = layer.graph;
  const auto [weights, bias] = layer.weights_and_bias({kColumnsWidth, x.shape.channels});
  const graph::Value y =
      graph.add(graph::Activate{graph.add(graph::Linear{x, weights, bias}), Activation::silu});
  return graph.add(graph::Dropout{y, kColumnsDropout, graph.next_random_stream()});
}

}  // namespace

std::optional<graph::Value> add_bags(Network& network, graph::Graph& graph,
                                     const RecordFormat& format, std::int64_t outputs) {
  const std::int64_t terms = format.further.terms;
  const std::int64_t vocabulary = format.further.vocabulary;
  if (terms == 0) return std::nullopt;
  const std::int64_t size =
      std::clamp(round_up(outputs, 8), kShortestTermVector, kLongestTermVector);
  graph::Value weights = graph.input({.kind = ShapeKind::sequence, .width = terms},
                                     {Encoding::floats, terms, 0, terms, format.targets});
  const graph::Value ids =
      graph.input({.kind = ShapeKind::tokens, .width = terms, .vocabulary = vocabulary},
                  {Encoding::tokens16, terms, 0, terms, format.targets});
  const float rate = outputs > 1 ? kTermDropoutForClasses : kTermDropout;
  weights = graph.add(graph::Dropout{weights, rate, graph.next_random_stream()});

  // This gives each weight to all channels, and makes the mean below a sum.
  const graph::ParameterRef spread = graph.declare(
      {.name = of_columns("spread"),
       .shape = {size, 1},
       .values = std::make_shared<const std::vector<float>>(size, static_cast<float>(terms)),
       .role = Parameter::Role::constant});
  const graph::ParameterRef table = graph.declare({.name = of_columns("terms"),
                                                   .shape = {vocabulary, size},
                                                   .init = Parameter::Init::normal,
                                                   .scale = kTermDeviation,
                                                   .group = kTermVectors});
  const graph::Value factors = graph.add(graph::Linear{weights, spread});
  const graph::Value weighted =
      graph.add(graph::Multiply{graph.add(graph::Embedding{ids, table}), factors});
  const graph::SlidingWindow whole{{.input = 1, .size = 1}, {.input = terms, .size = terms}};
  const graph::Value sum = graph.add(graph::Pool{weighted, op::PoolKind::average, whole});
  network.rows.push_back({.name = of_columns("terms"),
                          .description = "the texts' words and pairs of words",
                          .shape = {size},
                          .parameters = vocabulary * size});
  return graph.add(graph::Reshape{sum, {.channels = size}});
}

void add_columns_beside(Network& network, graph::Graph& graph, const RecordFormat& format,
                        float rate_scale) {
  if (format.further.width == 0) return;
  const graph::Value alone = graph.output();
  const graph::Value known = graph.all<graph::Linear>().back().x;
  const std::int64_t outputs = alone.shape.channels;
  const std::size_t first = graph.parameters().size();

  graph::Concatenate inputs{{known, binned_columns(graph, format.columns())}};
  const std::optional<graph::Value> bags = add_bags(network, graph, format, outputs);
  if (bags) inputs.parts.push_back(*bags);
  const std::int64_t in_bags = bags ? network.rows.back().parameters : 0;
  graph::Value y = graph.add(inputs);
  for (const char* name : {"0", "1"})
    y = hidden_layer({graph, network.rows, network.output, of_columns(name)}, y);
  if (bags) y = graph.add(graph::Concatenate{{y, *bags}});
  // From zero, so that a head which is kept starts with its own answers.
  const graph::ParameterRef head = graph.declare(
      {.name = of_columns("output"), .shape = {outputs, y.shape.channels}, .per_output = true});
  graph.add(graph::Add{alone, graph.add(graph::Linear{y, head})});

  for (std::size_t i = first; i < graph.parameters().size(); ++i)
    graph.parameter(i).group.rate_scale *= rate_scale;
  network.rows.push_back(
      {.name = "columns",
       .description = fmt::format("2 layers of {}, added to the output", kColumnsWidth),
       .shape = {outputs},
       .parameters = count_trained(std::span(graph.parameters()).subspan(first)) - in_bags});
}

}  // namespace gpurun
