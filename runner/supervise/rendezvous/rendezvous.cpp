#include "runner/supervise/rendezvous/rendezvous.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <utility>

#include "common/core/subnet.h"
#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/devices/host.h"
#include "runner/supervise/rendezvous/tcp.h"

namespace gpurun {
namespace {

using namespace node_protocol;
using Clock = std::chrono::steady_clock;

std::string name_of_node(std::optional<int> node) {
  return fmt::format("node {}", node.value_or(0));
}

bool has_left(Channel& channel) {
  try {
    static_cast<void>(channel.exchange());
  } catch (const Error&) {
    return true;
  }
  return channel.ended();
}

}  // namespace

NodeRanks Rendezvous::assign_ranks(int workers, const Hooks& hooks) {
  workers_ = workers;
  assigned_.reset();
  if (met_ && !connector_.hosts()) join();
  // A node without a rank may find the port free only later, and is node 0 from then on.
  await(hooks, [&] {
    if (!met_ && peers_.empty()) connector_.seek();
    return assigned_ || connector_.hosts();
  });
  if (connector_.hosts()) gather(hooks);
  met_ = true;
  return own_ranks();
}

void Rendezvous::gather(const Hooks& hooks) {
  const int most = met_ ? static_cast<int>(peers_.size()) + 1 : options_.most_nodes;
  const int least = met_ ? most : options_.least_nodes;
  std::optional<Clock::time_point> last_call;
  await(hooks, [&] {
    if (count_ready() < least) last_call.reset();
    if (count_ready() >= least && !last_call) last_call = Clock::now() + options_.last_call;
    return count_ready() == most || (last_call && Clock::now() >= *last_call);
  });
  std::erase_if(peers_, [](const Peer& peer) { return !peer.admitted; });
  // Otherwise a late node is told so, where it might take the port and start a job of its own.
  if (count_ready() == options_.most_nodes) connector_.close();
  assign_all(options_.hands_port_on && !met_ ? options_.port : hooks.reserve_port());
}

void Rendezvous::join() {
  peers_.front().channel.send(encode(Join{describe_range(), options_.node, workers_}));
}

void Rendezvous::listen() {
  for (Descriptor& socket : connector_.arrivals()) {
    const std::uint32_t own = tcp::own_end(socket);
    if (met_) {
      latecomers_.emplace_back(std::move(socket))
          .send(encode(Refused{"the job has started without it",
                               "give all nodes a longer --rdzv-conf last_call_timeout=SECONDS"}));
      continue;
    }
    peers_.push_back({.channel = Channel(std::move(socket)), .own_address = own});
    if (!connector_.hosts()) join();
  }
  std::erase_if(latecomers_, [](Channel& late) { return has_left(late); });
  for (Peer& peer : peers_) {
    try {
      if (peer.is_gone()) continue;
      for (Frame& frame : peer.channel.exchange()) hear(peer, std::move(frame));
    } catch (const Error&) {
      peer.broken = true;
    }
  }
}

void Rendezvous::hear(Peer& peer, Frame frame) {
  if (connector_.hosts() && frame.holds<Join>()) {
    peer.join = decode<Join>(std::move(frame));
    if (!peer.admitted) admit(peer);
  } else if (connector_.hosts() && !peer.admitted) {
    peer.broken = true;
  } else if (frame.holds<NodeFailed>()) {
    CommandFailure failure = decode<NodeFailed>(std::move(frame)).failure;
    if (connector_.hosts()) tell(failure);
    if (!failure_) failure_ = std::move(failure);
  } else if (frame.holds<Done>()) {
    peer.done = true;
    all_done_ = decode<Done>(std::move(frame)).all && !connector_.hosts();
    check_done();
  } else if (!connector_.hosts() && frame.holds<RanksAssigned>()) {
    assigned_ = decode<RanksAssigned>(std::move(frame));
    options_.node = assigned_->node;
    failure_.reset();
    told_ = done_ = peer.done = false;
  } else if (!connector_.hosts() && frame.holds<Refused>()) {
    refusal_ = decode<Refused>(std::move(frame));
  }
}

void Rendezvous::admit(Peer& peer) {
  const Join join = peer.join.value_or(Join{});
  const auto has_rank = [&](const Peer& other) {
    return other.admitted && other.node == join.node;
  };
  std::string cause;
  if (join.nodes != describe_range()) {
    cause = fmt::format("its --nnodes is {}, and this node's is {}", describe_range(), join.nodes);
  } else if (join.workers < 1 || join.node.value_or(1) < 1 || join.node >= options_.most_nodes ||
             (join.node && std::ranges::any_of(peers_, has_rank))) {
    cause = "it already has a " + name_of_node(join.node);
  } else if (count_ready() == options_.most_nodes) {
    cause = "all of its nodes have come already";
  }
  peer.admitted = cause.empty();
  peer.node = join.node;
  if (peer.admitted) return;
  peer.channel.send(
      encode(Refused{cause, "give all nodes the same flags, and each its own --node-rank"}));
}

void Rendezvous::await(const Hooks& hooks, const std::function<bool()>& done) {
  const Clock::time_point began = Clock::now();
  const std::string place = fmt::format("{}:{}", options_.host, options_.port);
  for (bool told = false;;) {
    if (refusal_) {
      throw Error({Fault::invalid_job, place, "node 0 refuses this node: " + refusal_->cause,
                   refusal_->remedy});
    }
    if (assigned_) return;
    if (const auto gone = std::ranges::find_if(peers_, &Peer::is_gone); gone != peers_.end()) {
      if (met_) {
        throw Error({Fault::peer_lost, name_of_node(gone->node),
                     "has ended, so the workers cannot start again", ""});
      }
      std::erase_if(peers_, [](const Peer& peer) { return peer.is_gone(); });
    }
    if (done()) return;
    // The last call has a deadline of its own.
    const bool enough = connector_.hosts() && !met_ && count_ready() >= options_.least_nodes;
    if (!enough && Clock::now() - began > options_.timeout) {
      throw Error(
          {Fault::missing_resource, place,
           fmt::format("waited {} s in vain for {}", options_.timeout.count(), describe_wait()),
           "start gpurun launch on every node, with an address of node 0 that all can reach; "
           "--rdzv-conf timeout=SECONDS sets the wait"});
    }
    if (Clock::now() - began > std::chrono::seconds(2) && !std::exchange(told, true)) {
      hooks.tell(fmt::format("Waiting at {} for {}.", place, describe_wait()));
    }
    hooks.check();
    std::vector<pollfd> watched;
    watch(watched);
    wait_for(watched, kHeartbeatInterval);
    listen();
  }
}

/// On node 0, and with it.
int Rendezvous::count_ready() const {
  const auto is_ready = [](const Peer& peer) { return peer.admitted && peer.join; };
  return 1 + static_cast<int>(std::ranges::count_if(peers_, is_ready));
}

std::string Rendezvous::describe_range() const {
  std::string most = std::to_string(options_.most_nodes);
  if (options_.least_nodes == options_.most_nodes) return most;
  return fmt::format("{}:{}", options_.least_nodes, most);
}

std::string Rendezvous::describe_wait() const {
  if (!connector_.hosts()) {
    return peers_.empty() ? fmt::format("node 0 ({})", connector_.obstacle()) : "the other nodes";
  }
  const int nodes = met_ ? static_cast<int>(peers_.size()) + 1 : options_.least_nodes;
  if (count_ready() >= nodes) {
    return fmt::format("more nodes, during a last call of {} s", options_.last_call.count());
  }
  std::vector<std::string> absent;
  for (int node = 1; node < nodes; ++node) {
    const auto is_it = [&](const Peer& peer) {
      return peer.admitted && peer.join && peer.node == node;
    };
    if (std::ranges::none_of(peers_, is_it)) absent.push_back(name_of_node(node));
  }
  // Those that have come without a rank will get the first that are free.
  const auto has_none = [](const Peer& peer) { return peer.admitted && !peer.node; };
  absent.erase(absent.begin(), absent.begin() + std::ranges::count_if(peers_, has_none));
  if (connector_.strangers() == 0) return list_names(absent);
  return fmt::format("{}, and turned away {} of another job", list_names(absent),
                     pluralize(connector_.strangers(), "node"));
}

void Rendezvous::assign_all(int port) {
  std::map<int, Peer*> by_node;
  for (Peer& peer : peers_) {
    if (peer.node) by_node[*peer.node] = &peer;
  }
  int all = workers_;
  int next = 1;
  for (Peer& peer : peers_) {
    while (by_node.contains(next)) ++next;
    if (!peer.node) by_node[peer.node.emplace(next)] = &peer;
    all += peer.join.value_or(Join{}).workers;
  }
  const int nodes = count_ready();
  assigned_ = {.workers = all, .port = port, .nodes = nodes, .address = options_.own_address};
  int first_rank = workers_;
  for (const auto& [node, peer] : by_node) {
    peer->channel.send(
        encode(RanksAssigned{node, first_rank, all, port, nodes, options_.own_address}));
    first_rank += std::exchange(peer->join, std::nullopt).value_or(Join{}).workers;
    peer->done = false;
  }
  options_.node = 0;
  failure_.reset();
  told_ = done_ = false;
}

NodeRanks Rendezvous::own_ranks() const {
  const RanksAssigned assigned = assigned_.value_or(RanksAssigned{});
  NodeRanks ranks{.first_node = assigned.node,
                  .first_rank = assigned.first_rank,
                  .nodes = assigned.nodes,
                  .workers = assigned.workers,
                  .address = assigned.address.empty() ? options_.host : assigned.address,
                  .port = assigned.port};
  if (peers_.empty()) {
    if (assigned.address.empty()) ranks.address = "127.0.0.1";
    return ranks;
  }
  const auto outward = std::ranges::find_if(
      peers_, [](const Peer& peer) { return !tcp::is_loopback(peer.own_address); });
  std::uint32_t own = (outward != peers_.end() ? *outward : peers_.front()).own_address;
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
      connector_.hosts() && !(address && tcp::is_own(*address))) {
    ranks.address = format_address(own);
  }
  return ranks;
}

void Rendezvous::watch(std::vector<pollfd>& watched) const {
  connector_.watch(watched);
  for (const Peer& peer : peers_) {
    if (!peer.is_gone()) peer.channel.watch(watched);
  }
}

std::optional<CommandFailure> Rendezvous::take_news() {
  listen();
  // One that has finished waits only so long for the rest.
  const auto is_lost = [](const Peer& peer) { return peer.is_gone() && !peer.done; };
  if (const auto lost = std::ranges::find_if(peers_, is_lost); lost != peers_.end() && !failure_) {
    failure_ = {.diagnosis = {.fault = Fault::peer_lost,
                              .where = name_of_node(lost->node),
                              .cause = "the connection to its gpurun ended"},
                .kind = "node_lost",
                .lasting = true};
  }
  return failure_;
}

void Rendezvous::tell(const CommandFailure& failure) {
  if (std::exchange(told_, true)) return;
  for (Peer& peer : peers_) peer.channel.send(encode(NodeFailed{failure}));
}

void Rendezvous::tell_done() {
  done_ = true;
  for (Peer& peer : peers_) peer.channel.send(encode(Done{}));
  check_done();
}

void Rendezvous::check_done() {
  if (!connector_.hosts() || !done_ || !std::ranges::all_of(peers_, &Peer::done)) return;
  all_done_ = true;
  for (Peer& peer : peers_) peer.channel.send(encode(Done{.all = true}));
}

std::string Rendezvous::own_name() const { return name_of_node(options_.node); }

}  // namespace gpurun
