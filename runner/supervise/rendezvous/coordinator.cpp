#include "runner/supervise/rendezvous/coordinator.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/core/units.h"
#include "common/text/error_text.h"
#include "common/text/formatting.h"
#include "runner/supervise/rendezvous/tcp.h"

namespace gpurun {

using namespace node_protocol;

Diagnosis explain_loss_of_node_0(const RendezvousOptions& options, const std::string& what) {
  return {Fault::peer_lost, "node 0",
          fmt::format("{}; it hosts the rendezvous at {}, so the job cannot go on without it", what,
                      options.place()),
          "start gpurun launch again on the nodes where it has ended, and name the most reliable "
          "one in --rdzv-endpoint"};
}

Coordinator::Coordinator(const RendezvousOptions& options, Descriptor own)
    : options_(options), roster_(options) {
  roster_.nodes.push_back({.channel = Channel(std::move(own))});
}

Coordinator::~Coordinator() {
  try {
    const Node& own = roster_.nodes.front();
    if (phase_ == Phase::running && own.done) {
      // Node 0 has waited long enough for the others, which end without it.
      for (Node& node : roster_.nodes) {
        if (node.is_waiting()) node.channel.send(encode(Done{.all = true}));
      }
    } else if (failure_ && !own.join) {
      close({Fault::peer_lost, failure_->where,
             first_line(failure_->cause) + "; that has ended the job", failure_->remedy});
    } else if (options_.elastic) {
      close(explain_loss_of_node_0(options_, "has ended"));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): they see the line end.
  }
}

void Coordinator::add(Descriptor socket) {
  const std::uint32_t own = tcp::own_end(socket);
  roster_.nodes.push_back(
      {.channel = Channel(std::move(socket)), .own_address = own, .heard = clock_.now()});
}

void Coordinator::serve() {
  clock_.tick();
  for (Node& node : roster_.nodes) {
    try {
      for (Frame& frame : node.channel.exchange()) hear(node, std::move(frame));
    } catch (const Error&) {
      node.broken = true;
    }
  }
  drop_the_lost();
  advance();
  tell_waiting();
}

void Coordinator::watch(std::vector<pollfd>& watched) const {
  for (const Node& node : roster_.nodes) node.channel.watch(watched);
}

void Coordinator::hear(Node& node, Frame frame) {
  node.heard = clock_.now();
  if (frame.holds<Join>()) {
    node.join = decode<Join>(std::move(frame));
    if (node.standing == Node::Standing::unknown) roster_.admit(node);
  } else if (frame.holds<Halted>()) {
    node.halted = true;
  } else if (node.is_seated() && frame.holds<NodeFailed>()) {
    on_failure(node, decode<NodeFailed>(std::move(frame)).failure);
  } else if (node.is_seated() && frame.holds<Done>()) {
    node.done = true;
    if (node.is_own()) tell_seated(encode(Done{}));
  }
}

void Coordinator::on_failure(Node& node, CommandFailure failure) {
  Diagnosis& diagnosis = failure.diagnosis;
  const bool leaves = options_.elastic && failure.lasting;
  const bool stopped = failure.kind == "node_lost";
  if (leaves && !node.is_own()) {
    node.standing = Node::Standing::leaving;
    regroup(fmt::format("{} {}", node.name(),
                        stopped ? diagnosis.cause
                                : fmt::format("has left ({})", first_line(with_place(diagnosis)))));
    return;
  }
  if (phase_ != Phase::running && !leaves) return;
  if (leaves && stopped) diagnosis = explain_loss_of_node_0(options_, diagnosis.cause);
  failure_ = diagnosis;
  phase_ = options_.elastic && !leaves ? Phase::failing : Phase::gathering;
  tell_seated(encode(NodeFailed{failure}));
  if (leaves) close(diagnosis);
}

void Coordinator::drop_the_lost() {
  for (auto next = roster_.nodes.begin(); next != roster_.nodes.end();) {
    const auto node = next++;
    const bool ended = node->broken || node->channel.ended();
    if (node->is_own() || !(ended || is_silent(*node))) continue;
    if (!ended) {
      node->channel.send(dismissal(
          {Fault::peer_lost, options_.place(),
           "this node had fallen silent, so the job has gone on without it",
           "run the same command to join it again; --rdzv-conf keep_alive_interval=SECONDS allows "
           "longer pauses"}));
    }
    if (node->is_seated()) on_loss(*node, ended ? "was lost" : "has fallen silent");
    roster_.nodes.erase(node);
  }
}

/// The kernel finds a link that is cut, but answers for a gpurun that is frozen.
bool Coordinator::is_silent(const Node& node) const {
  // Between two attempts a node tests its GPUs, and says nothing.
  const bool is_busy = node.is_seated() && node.halted && !node.join;
  const auto allowed = is_busy ? std::max(options_.timeout, options_.silence) : options_.silence;
  return options_.elastic && clock_.now() - node.heard > allowed;
}

void Coordinator::on_loss(Node& node, const std::string& what) {
  node.standing = Node::Standing::unknown;
  // One that has finished waits only so long for the rest.
  const bool finished = node.done && phase_ != Phase::gathering;
  if (options_.elastic) {
    if (finished) {
      changes_.push_back(node.name() + " has finished");
    } else {
      regroup(fmt::format("{} {}", node.name(), what));
    }
    return;
  }
  const std::string name = fmt::format("node {}", node.number.value_or(0));
  if (phase_ == Phase::running && !finished) {
    on_failure(node, {.diagnosis = {Fault::peer_lost, name, "the connection to its gpurun ended"},
                      .kind = "node_lost",
                      .lasting = true});
  }
  if (!ended_) ended_ = name;
}

void Coordinator::regroup(const std::string& reason) {
  changes_.push_back(reason);
  stop_to_regroup(reason);
}

void Coordinator::stop_to_regroup(const std::string& reason) {
  if (phase_ != Phase::running && phase_ != Phase::failing) return;
  phase_ = Phase::gathering;
  failure_.reset();
  regrouped_ = true;
  tell_seated(encode(Regroup{reason}));
}

void Coordinator::advance() {
  const int seated = roster_.count(&Node::is_seated);
  const int done = roster_.count([](const Node& node) { return node.is_seated() && node.done; });
  if (phase_ == Phase::running && done == seated) {
    phase_ = Phase::over;
    for (Node& node : roster_.nodes) node.channel.send(encode(Done{.all = true}));
  }
  if (phase_ == Phase::running) {
    // The workers go on during the last call. Once some have finished, it is too late for more.
    const auto newcomer = std::ranges::find_if(roster_.nodes, &Node::is_waiting);
    hold_last_call(newcomer != roster_.nodes.end() && seated < options_.most_nodes && done == 0);
    if (is_last_call_over()) stop_to_regroup(newcomer->name() + " has come");
  }
  const auto is_stopping = [](const Node& node) {
    return node.is_seated() && !node.halted && !node.join;
  };
  if (phase_ == Phase::failing && roster_.count(is_stopping) == 0) {
    phase_ = Phase::gathering;
    tell_seated(encode(FailureStands{}));
  }
  if (phase_ != Phase::gathering) return;
  if (ended_) close({Fault::peer_lost, *ended_, "has ended, so the workers cannot start again"});
  const bool is_short = roster_.count(&Node::is_present) < options_.least_nodes;
  was_short_ = was_short_ || is_short;
  hold_last_call(was_short_ && !is_short);
}

void Coordinator::hold_last_call(bool wanted) {
  if (!wanted) last_call_ends_.reset();
  if (wanted && !last_call_ends_) last_call_ends_ = clock_.now() + options_.last_call;
}

bool Coordinator::is_last_call_over() const {
  return last_call_ends_ && (clock_.now() >= *last_call_ends_ ||
                             roster_.count(&Node::is_present) >= options_.most_nodes);
}

bool Coordinator::is_ready() const {
  // What a node that leaves is saving may be what the others start from.
  const auto holds_up = [](const Node& node) {
    return node.standing == Node::Standing::leaving ? !node.halted : node.is_seated() && !node.join;
  };
  return phase_ == Phase::gathering && roster_.count(holds_up) == 0 &&
         (!was_short_ || is_last_call_over());
}

void Coordinator::start(int port) {
  for (const Node* node : roster_.fill_seats()) {
    if (under_way_) changes_.push_back(node->name() + " has joined");
  }
  if (regrouped_ && changes_.empty()) changes_.emplace_back("a node has come and gone again");
  roster_.send_ranks({.port = port,
                      .address = options_.own_address,
                      .restarts = roster_.nodes.front().join.value_or(Join{}).restarts,
                      .changes = joined(std::exchange(changes_, {}), ", ")});
  phase_ = Phase::running;
  under_way_ = true;
  was_short_ = regrouped_ = false;
  last_call_ends_.reset();
  failure_.reset();
}

Waiting Coordinator::describe_wait() const {
  const int present = roster_.count(&Node::is_present);
  const int seated = roster_.count(&Node::is_seated);
  const auto has_joined = [](const Node& node) { return node.is_present() && node.join; };
  Waiting wait{.under_way = under_way_};
  wait.too_few = (options_.elastic ? present : roster_.count(has_joined)) < options_.least_nodes;
  wait.spare = phase_ == Phase::running && seated == options_.most_nodes && options_.elastic;
  if (wait.too_few && !(options_.elastic && under_way_)) {
    wait.what = roster_.describe_absent();
  } else if (wait.too_few) {
    wait.what = fmt::format("{}, since {}, which leaves {} of at least {}",
                            pluralize(options_.least_nodes - present, "more node"),
                            joined(changes_, ", "), present, options_.least_nodes);
  } else if (wait.spare) {
    wait.what = fmt::format("a place, as a spare: the job has all its {} nodes", seated);
  } else if (last_call_ends_ && !is_last_call_over()) {
    wait.what = fmt::format("more nodes, during a last call of {} s", options_.last_call.count());
  } else {
    wait.what = "the other nodes' workers to end";
  }
  return wait;
}

void Coordinator::close(const Diagnosis& reason) {
  // Before the first attempt the others may as well wait for a new node 0.
  if (!under_way_ || std::exchange(phase_, Phase::over) == Phase::over) return;
  for (Node& node : roster_.nodes) node.channel.send(dismissal(reason));
}

void Coordinator::tell_seated(const Frame& frame) {
  for (Node& node : roster_.nodes) {
    if (node.is_seated()) node.channel.send(frame);
  }
}

void Coordinator::tell_waiting() {
  std::optional<Frame> wait;
  for (Node& node : roster_.nodes) {
    if (!node.join || node.is_own() || (node.told && clock_.now() - *node.told < kPulse)) continue;
    if (!wait) wait = encode(describe_wait());
    node.channel.send(*wait);
    node.told = clock_.now();
  }
}

}  // namespace gpurun
