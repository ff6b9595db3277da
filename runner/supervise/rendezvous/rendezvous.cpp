#include "runner/supervise/rendezvous/rendezvous.h"

#include <fmt/core.h>

#include <utility>

#include "common/core/subnet.h"
#include "common/core/units.h"
#include "runner/agent/agent_messages.h"
#include "runner/devices/host.h"
#include "runner/launch/pipe.h"
#include "runner/supervise/rendezvous/tcp.h"

namespace gpurun {
namespace {

using namespace node_protocol;

constexpr std::chrono::seconds kWaitWorthTelling{2};
// Node 0 gives up first, so that those who wait with it do not seem lost too.
constexpr std::chrono::seconds kTimeForNode0{5};

}  // namespace

NodeRanks Rendezvous::assign_ranks(int workers, std::int64_t& restarts, const Hooks& hooks) {
  join_ = {describe_range(options_), options_.node, workers, host_name(), restarts};
  assigned_.reset();
  waiting_.reset();
  send(encode(join_));
  await_ranks(hooks);
  restarts = assigned_.value_or(RanksAssigned{}).restarts;
  return own_ranks();
}

void Rendezvous::await_ranks(const Hooks& hooks) {
  const Clock::time_point began = waits_since_ = Clock::now();
  std::optional<Waiting> told;
  while (!assigned_) {
    if (all_done_) throw FinishedWithoutNode{};  // NOLINT(bugprone-std-exception-baseclass)
    if (dismissal_) throw Error(*dismissal_);
    if (!line_) seek();
    if (coordinator_ && coordinator_->is_ready()) {
      if (!options_.elastic) connector_.close();
      const bool hands_on = options_.hands_port_on && !under_way_;
      coordinator_->start(hands_on ? options_.port : hooks.reserve_port());
      listen();
      continue;
    }
    const Waiting wait = describe_wait();
    if (coordinator_ && !wait.too_few) waits_since_ = Clock::now();
    const bool follows = options_.elastic && under_way_ && !coordinator_;
    const auto allowed = follows ? options_.timeout + kTimeForNode0 : options_.timeout;
    if (Clock::now() - waits_since_ > allowed) give_up(wait);
    const bool is_new = !told || told->too_few != wait.too_few || told->spare != wait.spare;
    if (is_new && (wait.spare || Clock::now() - began > kWaitWorthTelling)) {
      hooks.tell(fmt::format("Waiting at {} for {}.", options_.place(), wait.what));
      told = wait;
    }
    hooks.check();
    std::vector<pollfd> watched;
    watch(watched);
    wait_for(watched, kHeartbeatInterval);
    listen();
  }
}

/// A node without a rank may find the port free only later, and is node 0 from then on.
void Rendezvous::seek() {
  connector_.seek();
  if (!connector_.hosts()) return;
  auto [own, coordinators] = make_socket_pair();
  line_.emplace(std::move(own));
  coordinator_.emplace(options_, std::move(coordinators));
  send(encode(join_));
}

Waiting Rendezvous::describe_wait() const {
  if (!line_) return {.what = fmt::format("node 0 ({})", connector_.obstacle())};
  if (!coordinator_) return waiting_.value_or(Waiting{.what = "the other nodes"});
  Waiting wait = coordinator_->describe_wait();
  if (wait.too_few && connector_.strangers() > 0) {
    wait.what += fmt::format(", and turned away {} of another job",
                             pluralize(connector_.strangers(), "node"));
  }
  return wait;
}

void Rendezvous::give_up(const Waiting& wait) {
  Diagnosis failure{Fault::missing_resource, options_.place(),
                    fmt::format("waited {} s in vain for {}", options_.timeout.count(),
                                wait.too_few ? wait.what : "node 0, which has fallen silent"),
                    "start gpurun launch on every node, with an address of node 0 that all can "
                    "reach; --rdzv-conf timeout=SECONDS sets the wait"};
  if (options_.elastic && under_way_ && wait.too_few) {
    failure.remedy =
        "start gpurun launch again on enough nodes, or lower the MIN of --nnodes; --rdzv-conf "
        "join_timeout=SECONDS sets the wait";
  }
  if (coordinator_) coordinator_->close(failure);
  throw Error(failure);
}

void Rendezvous::send(Frame frame) {
  if (line_) line_->send(std::move(frame));
  // The attempt may end on this very turn.
  if (coordinator_) coordinator_->serve();
}

void Rendezvous::listen() {
  for (Descriptor& socket : connector_.arrivals()) {
    if (coordinator_) {
      coordinator_->add(std::move(socket));
    } else {
      own_address_ = tcp::own_end(socket);
      line_.emplace(std::move(socket));
      send(encode(join_));
    }
  }
  if (coordinator_) coordinator_->serve();
  if (!line_) return;
  bool broken = false;
  try {
    for (Frame& frame : line_->exchange()) hear(std::move(frame));
  } catch (const Error&) {
    broken = true;
  }
  if (broken || line_->ended()) {
    on_line_ended();
  } else if (options_.elastic && Clock::now() - pulsed_ > kPulse) {
    pulsed_ = Clock::now();
    line_->send(encode(KeepAlive{}));
  }
}

void Rendezvous::hear(Frame frame) {
  if (frame.holds<Waiting>()) {
    waiting_ = decode<Waiting>(std::move(frame));
    under_way_ = under_way_ || waiting_->under_way;
    if (!waiting_->too_few) waits_since_ = Clock::now();
  } else if (frame.holds<RanksAssigned>()) {
    assigned_ = decode<RanksAssigned>(std::move(frame));
    options_.node = assigned_->node;
    under_way_ = true;
    news_ = {};
    halted_ = node_0_done_ = false;
  } else if (frame.holds<Dismissed>()) {
    dismissal_ = decode<Dismissed>(std::move(frame)).diagnoses.at(0);
  } else if (frame.holds<NodeFailed>()) {
    CommandFailure failure = decode<NodeFailed>(std::move(frame)).failure;
    const bool settled = failure.lasting || !options_.elastic;
    news_ = {.failure = std::move(failure), .settled = settled};
  } else if (frame.holds<FailureStands>()) {
    news_.settled = true;
  } else if (frame.holds<Regroup>()) {
    news_ = {.regroup = decode<Regroup>(std::move(frame)).reason, .settled = true};
  } else if (frame.holds<Done>()) {
    node_0_done_ = true;
    all_done_ = decode<Done>(std::move(frame)).all;
  }
}

void Rendezvous::on_line_ended() {
  line_.reset();
  waiting_.reset();
  if (!under_way_) return;
  const std::string ended = "the connection to its gpurun ended";
  const bool expected = node_0_done_ && !dismissal_;
  if (!dismissal_ && options_.elastic) dismissal_ = explain_loss_of_node_0(options_, ended);
  if (!news_.settled && !expected) {
    news_.failure = {.diagnosis = dismissal_.value_or(Diagnosis{Fault::peer_lost, "node 0", ended}),
                     .kind = "node_lost",
                     .lasting = true};
  }
  news_.settled = true;
  if (!dismissal_) {
    dismissal_ = {Fault::peer_lost, "node 0", "has ended, so the workers cannot start again"};
  }
}

NodeRanks Rendezvous::own_ranks() const {
  const RanksAssigned assigned = assigned_.value_or(RanksAssigned{});
  NodeRanks ranks{.first_node = assigned.node,
                  .first_rank = assigned.first_rank,
                  .nodes = assigned.nodes,
                  .workers = assigned.workers,
                  .address = assigned.address.empty() ? options_.host : assigned.address,
                  .port = assigned.port};
  const std::optional<std::uint32_t> reached =
      coordinator_ ? coordinator_->own_address() : own_address_;
  if (!reached) {
    if (assigned.address.empty()) ranks.address = "127.0.0.1";
    return ranks;
  }
  std::uint32_t own = *reached;
  // A host's own name often stands for a loopback address, which leads to no other node.
  if (const auto given = tcp::resolve(options_.own_address);
      given && tcp::is_own(*given) && !tcp::is_loopback(*given)) {
    own = *given;
  }
  for (const NetworkInterface& interface : probe_interfaces()) {
    if (interface.address == own) ranks.interface = interface.name;
  }
  // The others may know node 0 by a name, or an address, that means nothing to itself.
  if (const auto address = tcp::resolve(ranks.address);
      coordinator_ && !(address && tcp::is_own(*address))) {
    ranks.address = format_address(own);
  }
  return ranks;
}

std::optional<Notice> Rendezvous::describe_change() const {
  if (!assigned_ || assigned_->changes.empty()) return std::nullopt;
  const RanksAssigned& ranks = *assigned_;
  return Notice{.cause = "regrouped",
                .message = fmt::format(
                    "{}; the job goes on with {}, and this is node {}, with ranks {} to {} of {}",
                    ranks.changes, pluralize(ranks.nodes, "node"), ranks.node, ranks.first_rank,
                    ranks.first_rank + join_.workers - 1, ranks.workers)};
}

void Rendezvous::watch(std::vector<pollfd>& watched) const {
  connector_.watch(watched);
  if (coordinator_) coordinator_->watch(watched);
  if (line_) line_->watch(watched);
}

const Rendezvous::News& Rendezvous::take_news() {
  listen();
  return news_;
}

void Rendezvous::tell(const CommandFailure& failure) { send(encode(NodeFailed{failure})); }

void Rendezvous::tell_halted() {
  if (options_.elastic && !std::exchange(halted_, true)) send(encode(Halted{}));
}

void Rendezvous::tell_done() { send(encode(Done{})); }

std::string Rendezvous::own_name() const {
  return fmt::format("node {}", options_.node.value_or(0));
}

}  // namespace gpurun
