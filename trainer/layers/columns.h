#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "trainer/graph/graph.h"
#include "trainer/layers/network.h"

namespace gpurun {

/// What the names of the parameters start with that `add_columns_beside` declares.
inline constexpr std::string_view kColumnsPrefix = "columns.";

/// Takes the records' next fields, which are the bags of a table's texts, and returns the weighted
/// sum of their terms' learned vectors. Nothing if the records have no bags.
[[nodiscard]] std::optional<graph::Value> add_bags(Network& network, graph::Graph& graph,
                                                   const RecordFormat& format,
                                                   std::int64_t outputs);

/// For a graph that is whole for its tokens or pixels: adds a small network on the records' other
/// columns and on what the graph's output layer takes, and adds its result to the outputs. Its
/// learning rate is `rate_scale` times the others'.
void add_columns_beside(Network& network, graph::Graph& graph, const RecordFormat& format,
                        float rate_scale = 1);

}  // namespace gpurun
