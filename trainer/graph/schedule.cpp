#include "trainer/graph/schedule.h"

#include <fmt/core.h>

#include <algorithm>

namespace gpurun::graph {

namespace {

/// It comes straight from the records, and is kept.
bool is_loaded(const Node& node) {
  return node.uses.values.empty() || node.shape.kind == ShapeKind::tokens;
}

/// The first node of each.
std::vector<int> find_blocks(const Graph& graph) {
  constexpr int kLeastNodes = 4;
  std::vector<int> last_use(graph.size());
  for (int node = 0; node < graph.size(); ++node) {
    for (const Value& x : graph.node(node).uses.values) last_use[x.index] = node;
  }
  std::vector<int> starts = {0};
  int reach = 0;  // Of the values before this node.
  for (int node = 0; node + 1 < graph.size(); ++node) {
    if (is_loaded(graph.node(node))) continue;
    if (reach <= node && node + 1 - starts.back() >= kLeastNodes) starts.push_back(node + 1);
    reach = std::max(reach, last_use[node]);
  }
  return starts;
}

}  // namespace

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

Schedule with_recomputation(const Graph& graph) {
  Schedule schedule = with_gradients(graph);
  std::vector<Schedule::Step>& steps = schedule.steps;
  const std::vector<Schedule::Step> backward(steps.begin() + graph.size(), steps.end());
  steps.resize(graph.size());
  std::vector<int> starts = find_blocks(graph);
  for (const Schedule::Step& step : backward) {
    // The last block has only just been computed.
    while (step.node < starts.back()) {
      const int end = starts.back();
      starts.pop_back();
      for (int node = starts.back(); node < end; ++node) {
        if (!is_loaded(graph.node(node))) steps.push_back({.node = node, .again = true});
      }
    }
    steps.push_back(step);
  }
  return schedule;
}

std::string dump(const Graph& graph, const Schedule& schedule) {
  std::string text;
  for (const auto& [node, backward, again] : schedule.steps) {
    const char* forward = again ? "again" : "forward";
    text +=
        fmt::format("{} v{} {}\n", backward ? "backward" : forward, node, graph.node(node).name);
  }
  return text;
}

}  // namespace gpurun::graph
