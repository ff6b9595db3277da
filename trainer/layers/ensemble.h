#pragma once

#include "trainer/graph/graph.h"
#include "trainer/layers/network.h"

namespace gpurun {

/// Adds a whole model after the input `x`: the `ensemble` among the network's layers, which must be
/// the only one, and an output layer for each of its members.
void add_ensemble(Network& network, graph::Graph& graph, const graph::Value& x,
                  const RecordFormat& format, const OutputSpec& outputs);

}  // namespace gpurun
