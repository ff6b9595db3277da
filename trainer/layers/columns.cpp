#include "trainer/layers/columns.h"

#include <fmt/core.h>

#include "trainer/graph/ops/activation.h"
#include "trainer/graph/ops/add.h"
#include "trainer/graph/ops/bins.h"
#include "trainer/graph/ops/concatenate.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/layers/bags.h"
#include "trainer/layers/layer.h"

namespace gpurun {
namespace {

constexpr std::int64_t kColumnsWidth = 128;
constexpr std::int64_t kColumnsBins = 8;
constexpr std::int64_t kMostColumnsBins = 1024;
constexpr float kColumnsDropout = 0.1F;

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

std::string of_columns(std::string_view part) { return fmt::format("{}{}", kColumnsPrefix, part); }

void add_columns_beside(Network& network, graph::Graph& graph, const RecordFormat& format,
                        const OutputSpec& outputs, float rate_scale) {
  if (format.further.width == 0) return;
  const graph::Value alone = graph.output();
  const graph::Value known = graph.all<graph::Linear>().back().x;
  const std::size_t first = graph.parameters().size();

  graph::Concatenate inputs{{known, binned_columns(graph, format.columns())}};
  const std::optional<graph::Value> bags = add_bags(network, graph, format, outputs);
  if (bags) inputs.parts.push_back(*bags);
  const std::int64_t in_bags = bags ? network.rows.back().parameters : 0;
  graph::Value y = graph.add(inputs);
  for (const char* name : {"0", "1"})
    y = hidden_layer({graph, network.rows, network.output, of_columns(name)}, y);
  // From zero, so that a head which is kept starts with its own answers.
  const graph::ParameterRef head = graph.declare({.name = of_columns("output"),
                                                  .shape = {outputs.count, y.shape.channels},
                                                  .per_output = true});
  y = graph.add(graph::Add{alone, graph.add(graph::Linear{y, head})});
  if (bags) graph.add(graph::Add{y, add_term_scores(graph, *bags, outputs.count)});

  for (std::size_t i = first; i < graph.parameters().size(); ++i)
    graph.parameter(i).group.rate_scale *= rate_scale;
  network.rows.push_back(
      {.name = "columns",
       .description = fmt::format("2 layers of {}, added to the output", kColumnsWidth),
       .shape = {outputs.count},
       .parameters = count_trained(std::span(graph.parameters()).subspan(first)) - in_bags});
}

}  // namespace gpurun
