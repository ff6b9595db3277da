// Small networks that each see a table's numbers at another resolution. Fine bins find the steps
// that trees find, but also learn noise; a member without any is smooth. Which is better differs
// from table to table, and their average is nearly always better than the best of them.
#include "trainer/layers/ensemble.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "trainer/graph/ops/activation.h"
#include "trainer/graph/ops/add.h"
#include "trainer/graph/ops/average.h"
#include "trainer/graph/ops/bins.h"
#include "trainer/graph/ops/concatenate.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/layers/bags.h"
#include "trainer/layers/layer.h"

namespace gpurun {
namespace {

struct MemberKind {
  std::int64_t bins;  ///< For each number.
  double penalty;     ///< On the gates, over the root of the training rows.
  /// Whether its layers take the texts. All members get the terms' linear scores.
  bool reads_bags = false;
};

/// The members take these in turn. Stored weights depend on the bins.
constexpr auto kMemberKinds =
    std::to_array<MemberKind>({{16, 0.05, true}, {0, 0.15}, {48, 0.05}, {6, 0.15}});
/// Of all numbers together, so that a wide table does not take much longer.
constexpr std::int64_t kMostBins = 1024;
/// A squared error ends up smaller than a cross entropy, so the penalty must be too.
constexpr double kPenaltyForNumbers = 0.3;
constexpr ParameterGroup kGates{.rate_scale = 6, .decays = false};

graph::Value add_bins(const Layer& member, const MemberKind& kind, const graph::Value& x,
                      std::int64_t numbers, const OutputSpec& outputs) {
  const std::int64_t bins = numbers > 0 ? std::min(kind.bins, kMostBins / numbers) : 0;
  const double penalty = kind.penalty / std::sqrt(static_cast<double>(outputs.training_rows)) *
                         (outputs.task == Task::regression ? kPenaltyForNumbers : 1);
  graph::Bins op{.x = x, .numbers = numbers, .penalty = static_cast<float>(penalty)};
  if (bins > 1) {
    op.knots = member.graph.declare({.name = member.name + ".knots",
                                     .shape = {3, numbers, bins},
                                     .init = Parameter::Init::quantiles,
                                     .role = Parameter::Role::state});
  }
  op.gates = member.graph.declare({.name = member.name + ".gates",
                                   .shape = {x.shape.channels},
                                   .init = Parameter::Init::ones,
                                   .scale = 0.5F,
                                   .group = kGates});
  return member.graph.add(op);
}

graph::Value add_hidden_layers(const Layer& member, graph::Value x) {
  const LayerSpec& spec = member.spec;
  graph::Graph& graph = member.graph;
  for (std::int64_t i = 0; i < spec.blocks; ++i) {
    const auto [weights, bias] =
        member.inner(spec, std::to_string(i)).weights_and_bias({spec.width, x.shape.channels});
    if (i == 0) graph.parameter(weights.index).scale *= 2;  // The gates start at a half.
    x = graph.add(graph::Activate{graph.add(graph::Linear{x, weights, bias}), Activation::silu});
    const unsigned stream = graph.next_random_stream();
    if (spec.rate > 0) x = graph.add(graph::Dropout{x, static_cast<float>(spec.rate), stream});
  }
  return x;
}

graph::Average average_for(const Layer& layer, const OutputSpec& outputs) {
  if (!layer.spec.log_link) {
    return {.kind =
                outputs.task == Task::classification ? Averaging::probabilities : Averaging::plain};
  }
  if (outputs.task != Task::regression || outputs.count != 1 || !(outputs.mean > 0)) {
    layer.refuse("`link: log` is for one target of amounts that are never negative",
                 "train a new model with `link: none`");
  }
  return {.kind = Averaging::logarithms, .mean = static_cast<float>(outputs.mean)};
}

}  // namespace

void add_ensemble(Network& network, graph::Graph& graph, const graph::Value& x,
                  const RecordFormat& format, const OutputSpec& outputs) {
  const LayerSpec& spec = network.hidden.front();
  const Layer layer{graph, network.rows, spec, "layers.0"};
  if (x.shape.kind != ShapeKind::vector)
    layer.refuse_input("the columns of a table", x, "use other layers, or `layers: auto`");
  graph::Average average = average_for(layer, outputs);
  const std::optional<graph::Value> bags = add_bags(network, graph, format, outputs, spec.members);
  const std::int64_t in_bags = count_trained(graph.parameters());
  const graph::Value scores = bags ? add_term_scores(graph, *bags, outputs.count) : graph::Value{};
  std::int64_t in_outputs = count_trained(graph.parameters()) - in_bags;
  for (std::int64_t i = 0; i < spec.members; ++i) {
    const Layer member = layer.inner(spec, fmt::format("members.{}", i));
    const MemberKind& kind = kMemberKinds.at(i % kMemberKinds.size());
    graph::Value y = add_bins(member, kind, x, format.values, outputs);
    if (bags && kind.reads_bags) y = graph.add(graph::Concatenate{{y, *bags}});
    y = add_hidden_layers(member, y);

    const std::size_t first = graph.parameters().size();
    const auto [weights, bias] =
        Layer{graph, network.rows, network.output, fmt::format("output.{}", i)}.weights_and_bias(
            {outputs.count, spec.width});
    y = graph.add(graph::Linear{y, weights, bias});
    average.members.push_back(bags ? graph.add(graph::Add{y, scores}) : y);
    in_outputs += count_trained(std::span(graph.parameters()).subspan(first));
  }
  graph.add(average);
  graph.average_weights();
  network.rows.insert(
      network.rows.end(),
      {{.name = layer.name,
        .description = fmt::format("ensemble of {}, each {} layers of {}", spec.members,
                                   spec.blocks, spec.width),
        .shape = {spec.members, spec.width},
        .parameters = count_trained(graph.parameters()) - in_outputs - in_bags},
       {.name = "output",
        .description = spec.log_link ? "their average, on a log scale" : "their average",
        .shape = {outputs.count},
        .parameters = in_outputs}});
}

}  // namespace gpurun
