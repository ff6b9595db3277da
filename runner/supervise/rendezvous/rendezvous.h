#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/channel.h"
#include "runner/launch/command_launch.h"
#include "runner/supervise/rendezvous/connector.h"
#include "runner/supervise/rendezvous/messages.h"

namespace gpurun {

/// One node's line to the others. They agree on ranks and a port before each attempt, and fail,
/// restart and finish together. Node 0 listens only while there is room for more.
class Rendezvous {
 public:
  /// What `assign_ranks` needs of its caller.
  struct Hooks {
    std::function<int()> reserve_port;             ///< On node 0, for a new `MASTER_PORT`.
    std::function<void()> check;                   ///< At least once a second; it may throw.
    std::function<void(const std::string&)> tell;  ///< A line for the user, who is waiting.
  };

  explicit Rendezvous(const RendezvousOptions& options) : options_(options), connector_(options) {}

  /// Waits for all nodes to be ready for an attempt. Throws if one is gone, or does not come.
  [[nodiscard]] NodeRanks assign_ranks(int workers, const Hooks& hooks);

  // These are for the attempt's event loop, and never wait.
  void watch(std::vector<pollfd>& watched) const;
  /// The attempt's first failure that another node has told of, or that node's loss.
  [[nodiscard]] std::optional<CommandFailure> take_news();
  /// Only an attempt's first counts.
  void tell(const CommandFailure& failure);
  void tell_done();
  [[nodiscard]] bool all_done() const { return all_done_; }
  /// "node 1"
  [[nodiscard]] std::string own_name() const;

 private:
  /// To node 0 each other node; to those, node 0.
  struct Peer {
    Channel channel;
    std::uint32_t own_address = 0;  ///< Of this end.
    std::optional<int> node;
    std::optional<node_protocol::Join> join;  ///< For the next attempt.
    bool admitted = false;
    bool done = false;
    bool broken = false;  ///< It speaks another protocol.

    [[nodiscard]] bool is_gone() const { return broken || channel.ended(); }
  };

  void gather(const Hooks& hooks);
  void join();
  void listen();
  void hear(Peer& peer, Frame frame);
  void admit(Peer& peer);
  void await(const Hooks& hooks, const std::function<bool()>& done);
  void assign_all(int port);
  void check_done();
  [[nodiscard]] int count_ready() const;
  [[nodiscard]] std::string describe_range() const;
  [[nodiscard]] std::string describe_wait() const;
  [[nodiscard]] NodeRanks own_ranks() const;

  RendezvousOptions options_;
  RendezvousConnector connector_;
  bool met_ = false;  ///< All have had their ranks once.
  std::list<Peer> peers_;
  std::list<Channel> latecomers_;  ///< They have been refused, and may yet have to read it.
  int workers_ = 0;
  std::optional<node_protocol::RanksAssigned> assigned_;
  std::optional<node_protocol::Refused> refusal_;
  std::optional<CommandFailure> failure_;
  bool told_ = false;
  bool done_ = false;
  bool all_done_ = false;
};

}  // namespace gpurun
