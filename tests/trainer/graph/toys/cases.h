#pragma once

#include <string>
#include <vector>

#include "trainer/graph/graph.h"

// Small graphs that between them use every operation, and every way to use a parameter.
namespace gpurun::graph {

std::vector<std::string> case_names();
Graph graph_of(const std::string& name);

}  // namespace gpurun::graph
