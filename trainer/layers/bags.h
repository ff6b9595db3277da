#pragma once

#include <cstdint>
#include <optional>

#include "trainer/graph/graph.h"
#include "trainer/layers/network.h"

namespace gpurun {

/// Takes the records' next fields, which are the bags of a table's texts, and returns the weighted
/// sum of their terms' learned vectors. Nothing if the records have no bags. `learners` is the
/// number of losses whose gradients reach the vectors.
[[nodiscard]] std::optional<graph::Value> add_bags(Network& network, graph::Graph& graph,
                                                   const RecordFormat& format,
                                                   const OutputSpec& outputs,
                                                   std::int64_t learners = 1);

/// What the bags add to the outputs by themselves: a linear model of the terms.
[[nodiscard]] graph::Value add_term_scores(graph::Graph& graph, const graph::Value& bags,
                                           std::int64_t outputs);

}  // namespace gpurun
