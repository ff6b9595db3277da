#include "runner/supervise/meeting.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <map>
#include <utility>

#include "runner/devices/interfaces.h"
#include "runner/supervise/tcp.h"
#include "runner/text/prose.h"
#include "trainer/core/subnet.h"

namespace gpurun {
namespace {

using namespace meeting;
using Clock = std::chrono::steady_clock;

std::string name_of_node(std::optional<int> node) {
  return fmt::format("node {}", node.value_or(0));
}

}  // namespace

Seat Meeting::seat(int workers, const Hooks& hooks) {
  workers_ = workers;
  seated_.reset();
  if (!met_) open();
  if (hosts_) {
    await(hooks, [&] {
      const auto is_ready = [](const Peer& peer) { return peer.admitted && peer.join; };
      return std::ranges::count_if(peers_, is_ready) == rendezvous_.nodes - 1;
    });
    listener_.close();
    std::erase_if(peers_, [](const Peer& peer) { return !peer.admitted; });
    seat_all(workers, hooks.claim_port());
  } else {
    for (Peer& host : peers_) {
      host.channel.send(encode(Join{rendezvous_.id, rendezvous_.nodes, rendezvous_.node, workers}));
    }
    await(hooks, [&] {
      if (peers_.empty()) call();
      return seated_.has_value();
    });
  }
  met_ = true;
  return own_seat();
}

void Meeting::open() {
  const std::optional<std::uint32_t> address = tcp::resolve(rendezvous_.host);
  if (rendezvous_.node ? rendezvous_.node != 0 : !address || !tcp::is_own(*address)) return;
  // A host's own name often stands for a loopback address, although others reach it by that name.
  const bool inside = address && tcp::is_loopback(*address) &&
                      (rendezvous_.host == "localhost" || parse_address(rendezvous_.host));
  listener_ = tcp::listen_on(inside ? *address : 0, rendezvous_.port);
  hosts_ = static_cast<bool>(listener_);
  // Without a rank, the port may be another node's on this very host.
  if (hosts_ || (!rendezvous_.node && errno == EADDRINUSE)) return;
  throw Error(Diagnosis{
      .fault = Fault::missing_resource,
      .where = "node 0",
      .cause = fmt::format("cannot listen on port {}: {}", rendezvous_.port, std::strerror(errno)),
      .remedy = "give all nodes another --master-port"});
}

void Meeting::call() {
  const std::optional<std::uint32_t> address = tcp::resolve(rendezvous_.host);
  Descriptor socket = address ? tcp::connect_to(*address, rendezvous_.port) : Descriptor();
  if (!socket) {
    obstacle_ = address ? std::strerror(errno) : "the name has no IPv4 address";
    return;
  }
  const std::uint32_t own = tcp::own_end(socket);
  peers_.push_back({.channel = Channel(std::move(socket)), .own_address = own, .node = 0});
  peers_.back().channel.send(
      encode(Join{rendezvous_.id, rendezvous_.nodes, rendezvous_.node, workers_}));
}

void Meeting::listen() {
  while (Descriptor socket = listener_ ? tcp::accept_from(listener_) : Descriptor()) {
    const std::uint32_t own = tcp::own_end(socket);
    peers_.push_back({.channel = Channel(std::move(socket)), .own_address = own});
  }
  for (Peer& peer : peers_) {
    try {
      if (peer.is_gone()) continue;
      for (Frame& frame : peer.channel.exchange()) hear(peer, std::move(frame));
    } catch (const Error&) {
      peer.broken = true;
    }
  }
}

void Meeting::hear(Peer& peer, Frame frame) {
  if (hosts_ && frame.holds<Join>()) {
    peer.join = decode<Join>(std::move(frame));
    if (!peer.admitted) admit(peer);
  } else if (hosts_ && !peer.admitted) {
    peer.broken = true;
  } else if (frame.holds<Broken>()) {
    ProgramFailure failure = decode<Broken>(std::move(frame)).failure;
    if (hosts_) tell(failure);
    if (!failure_) failure_ = std::move(failure);
  } else if (frame.holds<Done>()) {
    peer.done = true;
    all_done_ = decode<Done>(std::move(frame)).all && !hosts_;
    check_done();
  } else if (!hosts_ && frame.holds<Seated>()) {
    seated_ = decode<Seated>(std::move(frame));
    rendezvous_.node = seated_->node;
    failure_.reset();
    told_ = done_ = peer.done = false;
  } else if (!hosts_ && frame.holds<Refused>()) {
    refusal_ = decode<Refused>(std::move(frame)).cause;
  }
}

void Meeting::admit(Peer& peer) {
  const Join join = peer.join.value_or(Join{});
  const auto has_rank = [&](const Peer& other) {
    return other.admitted && other.node == join.node;
  };
  std::string cause;
  if (join.id != rendezvous_.id) {
    cause = "it belongs to a job with another --rdzv-id";
  } else if (join.nodes != rendezvous_.nodes) {
    cause = fmt::format("its --nnodes is {}, and this node's is {}", rendezvous_.nodes, join.nodes);
  } else if (join.workers < 1 || join.node.value_or(1) < 1 || join.node >= rendezvous_.nodes ||
             (join.node && std::ranges::any_of(peers_, has_rank))) {
    cause = "it already has a " + name_of_node(join.node);
  } else if (std::ranges::count(peers_, true, &Peer::admitted) == rendezvous_.nodes - 1) {
    cause = "all of its nodes have come already";
  }
  peer.admitted = cause.empty();
  peer.node = join.node;
  if (!peer.admitted) peer.channel.send(encode(Refused{cause}));
}

void Meeting::await(const Hooks& hooks, const std::function<bool()>& done) {
  const Clock::time_point began = Clock::now();
  const std::string place = fmt::format("{}:{}", rendezvous_.host, rendezvous_.port);
  for (bool told = false; !done();) {
    if (refusal_) {
      throw Error(Diagnosis{Fault::invalid_job, place, "node 0 refuses this node: " + *refusal_,
                            "give all nodes the same flags, and each its own --node-rank"});
    }
    if (const auto gone = std::ranges::find_if(peers_, &Peer::is_gone); gone != peers_.end()) {
      if (met_) {
        throw Error(Diagnosis{Fault::peer_lost, name_of_node(gone->node),
                              "has ended, so the workers cannot start again", ""});
      }
      obstacle_ = "what answers there is no gpurun launch, or has ended";
      std::erase_if(peers_, [](const Peer& peer) { return peer.is_gone(); });
    }
    if (Clock::now() - began > rendezvous_.patience) {
      throw Error(Diagnosis{
          Fault::missing_resource, place,
          fmt::format("waited {} s in vain for {}", rendezvous_.patience.count(), describe_wait()),
          "start gpurun launch on every node, with an address of node 0 that all can reach; "
          "--rdzv-conf timeout=SECONDS sets the wait"});
    }
    if (Clock::now() - began > std::chrono::seconds(2) && !std::exchange(told, true)) {
      hooks.tell(fmt::format("Waiting at {} for {}.", place, describe_wait()));
    }
    hooks.check();
    std::vector<pollfd> watched;
    watch(watched);
    wait_for(watched, kPulse);
    listen();
  }
}

std::string Meeting::describe_wait() const {
  if (!hosts_) return peers_.empty() ? fmt::format("node 0 ({})", obstacle_) : "the other nodes";
  std::vector<std::string> absent;
  for (int node = 1; node < rendezvous_.nodes; ++node) {
    const auto is_it = [&](const Peer& peer) {
      return peer.admitted && peer.join && peer.node == node;
    };
    if (std::ranges::none_of(peers_, is_it)) absent.push_back(name_of_node(node));
  }
  // Those that have come without a rank will get the first that are free.
  const auto has_none = [](const Peer& peer) { return peer.admitted && !peer.node; };
  absent.erase(absent.begin(), absent.begin() + std::ranges::count_if(peers_, has_none));
  return list_names(absent);
}

void Meeting::seat_all(int workers, int port) {
  std::map<int, Peer*> by_node;
  for (Peer& peer : peers_) {
    if (peer.node) by_node[*peer.node] = &peer;
  }
  int all = workers;
  int next = 1;
  for (Peer& peer : peers_) {
    while (by_node.contains(next)) ++next;
    if (!peer.node) by_node[peer.node.emplace(next)] = &peer;
    all += peer.join.value_or(Join{}).workers;
  }
  seated_ = {.workers = all, .port = port};
  int first_rank = workers;
  for (const auto& [node, peer] : by_node) {
    peer->channel.send(encode(Seated{node, first_rank, all, port}));
    first_rank += std::exchange(peer->join, std::nullopt).value_or(Join{}).workers;
    peer->done = false;
  }
  rendezvous_.node = 0;
  failure_.reset();
  told_ = done_ = false;
}

Seat Meeting::own_seat() const {
  const Seated seated = seated_.value_or(Seated{});
  Seat seat{.first_node = seated.node,
            .first_rank = seated.first_rank,
            .nodes = rendezvous_.nodes,
            .workers = seated.workers,
            .address = rendezvous_.host,
            .port = seated.port};
  const auto outward = std::ranges::find_if(
      peers_, [](const Peer& peer) { return !tcp::is_loopback(peer.own_address); });
  const std::uint32_t own = (outward != peers_.end() ? *outward : peers_.front()).own_address;
  for (const Interface& interface : probe_interfaces()) {
    if (interface.address == own) seat.interface = interface.name;
  }
  // The others may know node 0 by a name, or an address, that means nothing to itself.
  if (const auto address = tcp::resolve(rendezvous_.host);
      hosts_ && !(address && tcp::is_own(*address))) {
    seat.address = format_address(own);
  }
  return seat;
}

void Meeting::watch(std::vector<pollfd>& watched) const {
  if (listener_) watched.push_back({.fd = listener_.get(), .events = POLLIN});
  for (const Peer& peer : peers_) {
    if (!peer.is_gone()) peer.channel.watch(watched);
  }
}

std::optional<ProgramFailure> Meeting::news() {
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

void Meeting::tell(const ProgramFailure& failure) {
  if (std::exchange(told_, true)) return;
  for (Peer& peer : peers_) peer.channel.send(encode(Broken{failure}));
}

void Meeting::tell_done() {
  done_ = true;
  for (Peer& peer : peers_) peer.channel.send(encode(Done{}));
  check_done();
}

void Meeting::check_done() {
  if (!hosts_ || !done_ || !std::ranges::all_of(peers_, &Peer::done)) return;
  all_done_ = true;
  for (Peer& peer : peers_) peer.channel.send(encode(Done{.all = true}));
}

std::string Meeting::own_name() const { return name_of_node(rendezvous_.node); }

}  // namespace gpurun
