// A text has more terms than a table has rows, so a network learns the rare ones by heart within an
// epoch or two. What works is what logistic regression does: a direct path to the outputs, and an
// L2 penalty that is part of the gradient. Weight decay is no substitute, since Adam takes steps as
// long for a rare term as for a common one.
#include "trainer/layers/bags.h"

#include <cmath>
#include <memory>

#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/graph/ops/multiply.h"
#include "trainer/graph/ops/pool.h"
#include "trainer/graph/ops/reshape.h"
#include "trainer/layers/columns.h"

namespace gpurun {
namespace {

/// The optimiser passes over every term's vector at each step, so these are short.
constexpr std::int64_t kTermVector = 32;
constexpr float kTermDeviation = 0.001F;
constexpr float kTermRate = 6;
/// Beside the sum of the rows' losses, as 1 / C is in scikit-learn.
constexpr double kTermPenalty = 0.1;
/// Weights that grew fast would undo the penalty.
constexpr ParameterGroup kScoreWeights{.rate_scale = 0.04F, .decays = false};

ParameterGroup term_group(const OutputSpec& outputs, std::int64_t learners) {
  // The other losses are means over the outputs.
  const std::int64_t terms_of_mean =
      outputs.training_rows * (outputs.task == Task::classification ? 1 : outputs.count);
  // Two classes share what would be one weight, and that halves its square.
  const double shares = outputs.task == Task::classification && outputs.count == 2 ? 2 : 1;
  const double penalty =
      kTermPenalty * shares * static_cast<double>(learners) / static_cast<double>(terms_of_mean);
  return {.rate_scale = kTermRate, .decays = false, .l2_penalty = static_cast<float>(penalty)};
}

}  // namespace

std::optional<graph::Value> add_bags(Network& network, graph::Graph& graph,
                                     const RecordFormat& format, const OutputSpec& outputs,
                                     std::int64_t learners) {
  const std::int64_t terms = format.further.terms;
  const std::int64_t vocabulary = format.further.vocabulary;
  if (terms == 0) return std::nullopt;
  const graph::Value weights = graph.input({.kind = ShapeKind::sequence, .width = terms},
                                           {Encoding::floats, terms, 0, terms, format.targets});
  const graph::Value ids =
      graph.input({.kind = ShapeKind::tokens, .width = terms, .vocabulary = vocabulary},
                  {Encoding::tokens16, terms, 0, terms, format.targets});

  // This gives each weight to all channels, and makes the mean below a sum.
  const graph::ParameterRef spread = graph.declare(
      {.name = of_columns("spread"),
       .shape = {kTermVector, 1},
       .values = std::make_shared<const std::vector<float>>(kTermVector, static_cast<float>(terms)),
       .role = Parameter::Role::constant});
  const graph::ParameterRef table = graph.declare({.name = of_columns("terms"),
                                                   .shape = {vocabulary, kTermVector},
                                                   .init = Parameter::Init::normal,
                                                   .scale = kTermDeviation,
                                                   .group = term_group(outputs, learners)});
  const graph::Value factors = graph.add(graph::Linear{weights, spread});
  const graph::Value weighted =
      graph.add(graph::Multiply{graph.add(graph::Embedding{ids, table}), factors});
  const graph::SlidingWindow whole{{.input = 1, .size = 1}, {.input = terms, .size = terms}};
  const graph::Value sum = graph.add(graph::Pool{weighted, op::PoolKind::average, whole});
  network.rows.push_back({.name = of_columns("terms"),
                          .description = "the texts' words and pairs of words",
                          .shape = {kTermVector},
                          .parameters = vocabulary * kTermVector});
  return graph.add(graph::Reshape{sum, {.channels = kTermVector}});
}

graph::Value add_term_scores(graph::Graph& graph, const graph::Value& bags, std::int64_t outputs) {
  const graph::ParameterRef weights =
      graph.declare({.name = of_columns("scores"),
                     .shape = {outputs, kTermVector},
                     .init = Parameter::Init::normal,
                     .scale = 1 / std::sqrt(static_cast<float>(kTermVector)),
                     .per_output = true,
                     .group = kScoreWeights});
  return graph.add(graph::Linear{bags, weights});
}

}  // namespace gpurun
