#include "runner/supervise/rendezvous/roster.h"

#include <fmt/core.h>

#include <map>
#include <set>
#include <utility>

#include "common/text/formatting.h"
#include "runner/supervise/rendezvous/tcp.h"

namespace gpurun {

using namespace node_protocol;

std::string describe_range(const RendezvousOptions& options) {
  if (!options.elastic) return std::to_string(options.most_nodes);
  return fmt::format("{}:{}", options.least_nodes, options.most_nodes);
}

std::string Roster::Node::name() const {
  return number ? fmt::format("node {} ({})", *number, host) : "a node on " + host;
}

void Roster::admit(Node& node) {
  const Join join = node.join.value_or(Join{});
  const std::optional<int> number = node.is_own() ? 0 : join.node;
  const auto has_it = [&](const Node& other) {
    return other.is_present() && other.number == number;
  };
  std::string cause;
  if (join.nodes != describe_range(options_)) {
    cause = fmt::format("its --nnodes is {}, and this node's is {}", describe_range(options_),
                        join.nodes);
  } else if (join.workers < 1 || number.value_or(0) < 0 || number >= options_.most_nodes ||
             (number && count(has_it) > 0)) {
    cause = fmt::format("it already has a node {}", number.value_or(0));
  } else if (!options_.elastic && count(&Node::is_present) == options_.most_nodes) {
    cause = "all of its nodes have come already";
  }
  if (cause.empty()) {
    node.standing = Node::Standing::waiting;
    node.number = number;
    node.host = join.host;
    return;
  }
  node.join.reset();
  node.channel.send(
      dismissal({Fault::invalid_job, options_.place(), "node 0 refuses this node: " + cause,
                 "give all nodes the same flags, and each its own --node-rank"}));
}

std::vector<Roster::Node*> Roster::fill_seats() {
  std::vector<Node*> newcomers;
  int seated = count(&Node::is_seated);
  for (Node& node : nodes) {
    if (!node.is_waiting() || seated == options_.most_nodes) continue;
    node.standing = Node::Standing::seated;
    newcomers.push_back(&node);
    ++seated;
  }
  // The numbers have no gaps, and as few nodes as possible get a new one.
  std::set<int> taken;
  for (Node& node : nodes) {
    if (!node.is_seated()) continue;
    if (node.number >= seated) node.number.reset();
    if (node.number) taken.insert(*node.number);
  }
  int next = 0;
  for (Node& node : nodes) {
    while (taken.contains(next)) ++next;
    if (node.is_seated() && !node.number) node.number = next++;
  }
  return newcomers;
}

void Roster::send_ranks(RanksAssigned shared) {
  std::map<int, Node*> by_number;
  for (Node& node : nodes) {
    if (!node.is_seated()) continue;
    by_number[node.number.value_or(0)] = &node;
    shared.workers += node.join.value_or(Join{}).workers;
  }
  shared.nodes = static_cast<int>(by_number.size());
  for (const auto& [number, node] : by_number) {
    shared.node = number;
    node->channel.send(encode(shared));
    shared.first_rank += std::exchange(node->join, std::nullopt).value_or(Join{}).workers;
    node->halted = node->done = false;
  }
}

std::string Roster::describe_absent() const {
  // Those that have come without a number will get the first that are free.
  int numberless = count([](const Node& node) { return node.is_waiting() && !node.number; });
  std::set<int> joined;
  for (const Node& node : nodes) {
    if (node.is_present() && node.join && node.number) joined.insert(*node.number);
  }
  std::vector<std::string> absent;
  for (int number = 0; number < options_.least_nodes; ++number) {
    if (joined.contains(number) || numberless-- > 0) continue;
    absent.push_back(fmt::format("node {}", number));
  }
  return list_names(absent);
}

std::optional<std::uint32_t> Roster::own_address() const {
  std::optional<std::uint32_t> found;
  for (const Node& node : nodes) {
    if (node.is_seated() && (!found || tcp::is_loopback(*found))) found = node.own_address;
  }
  return found;
}

}  // namespace gpurun
