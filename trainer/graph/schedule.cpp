#include "trainer/graph/schedule.h"

#include <fmt/core.h>

#include <algorithm>

namespace gpurun::graph {

Schedule forward_only(const Graph& graph) {
  Schedule schedule{.needs_gradient = std::vector<bool>(graph.size())};
  for (int node = 0; node < graph.size(); ++node) schedule.steps.push_back({node});
  return schedule;
}

Schedule with_gradients(const Graph& graph) {
  Schedule schedule = forward_only(graph);
  std::vector<bool>& needs = schedule.needs_gradient;
  for (int node = 0; node < graph.size(); ++node) {
    const Uses& uses = graph.node(node).uses;
    needs[node] =
        std::ranges::any_of(uses.values, [&](const Value& x) -> bool { return needs[x.index]; }) ||
        std::ranges::any_of(uses.weights,
                            [&](const ParameterRef& w) { return w && graph[w].trained(); });
  }
  std::vector<bool> leads_to_output(graph.size());
  leads_to_output.back() = true;
  for (int node = graph.size() - 1; node >= 0; --node) {
    if (!leads_to_output[node]) needs[node] = false;
    if (!needs[node]) continue;
    schedule.steps.push_back({.node = node, .backward = true});
    for (const Value& x : graph.node(node).uses.values) leads_to_output[x.index] = true;
  }
  return schedule;
}

std::string dump(const Graph& graph, const Schedule& schedule) {
  std::string text;
  for (const auto& [node, backward] : schedule.steps) {
    text +=
        fmt::format("{} v{} {}\n", backward ? "backward" : "forward", node, graph.node(node).name);
  }
  return text;
}

}  // namespace gpurun::graph
