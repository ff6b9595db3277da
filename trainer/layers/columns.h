#pragma once

#include <string>
#include <string_view>

#include "trainer/graph/graph.h"
#include "trainer/layers/network.h"

namespace gpurun {

/// What the names of the parameters start with that are for bags, or for columns beside
/// tokens or pixels.
inline constexpr std::string_view kColumnsPrefix = "columns.";
[[nodiscard]] std::string of_columns(std::string_view part);

/// For a graph that is whole for its tokens or pixels: adds a small network on the records' other
/// columns and on what the graph's output layer takes, and adds its result to the outputs. Its
/// learning rate is `rate_scale` times the others'.
void add_columns_beside(Network& network, graph::Graph& graph, const RecordFormat& format,
                        const OutputSpec& outputs, float rate_scale = 1);

}  // namespace gpurun
