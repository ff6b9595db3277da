#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/channel.h"
#include "runner/launch/command_launch.h"
#include "runner/supervise/rendezvous/connector.h"
#include "runner/supervise/rendezvous/coordinator.h"
#include "runner/supervise/rendezvous/messages.h"

namespace gpurun {

/// Thrown on a node that was still waiting for a place when the job finished.
struct FinishedWithoutNode {};

/// One node's line to the others. They agree on ranks and a port before each attempt, and fail,
/// restart and finish together. Node 0 also runs the `Coordinator`, and unless the job is elastic
/// listens only until all have come.
class Rendezvous {
 public:
  /// What `assign_ranks` needs of its caller.
  struct Hooks {
    std::function<int()> reserve_port;             ///< On node 0, for a new `MASTER_PORT`.
    std::function<void()> check;                   ///< At least once a second; it may throw.
    std::function<void(const std::string&)> tell;  ///< A line for the user, who is waiting.
  };

  /// Why the attempt has to end, as far as node 0 has said. At most one of the first two is set.
  struct News {
    std::optional<CommandFailure> failure;
    std::string regroup;   ///< As in `AttemptResult`.
    bool settled = false;  ///< A failure will not turn out to be the loss of a node.
  };

  explicit Rendezvous(const RendezvousOptions& options) : options_(options), connector_(options) {}

  /// Waits for enough nodes to be ready for an attempt, and for a place among them. Throws if they
  /// do not come, or the job has ended. `restarts` is this node's count, and becomes the job's.
  [[nodiscard]] NodeRanks assign_ranks(int workers, std::int64_t& restarts, const Hooks& hooks);
  /// Who has come or gone before that attempt, if anyone has.
  [[nodiscard]] std::optional<Notice> describe_change() const;

  // These are for the attempt's event loop, and never wait.
  void watch(std::vector<pollfd>& watched) const;
  /// Call it on each turn, which also shows that this node is alive.
  [[nodiscard]] const News& take_news();
  /// Only an attempt's first counts, except that a `lasting` one takes a node out of an elastic
  /// job.
  void tell(const CommandFailure& failure);
  /// The workers were told to stop, and are gone.
  void tell_halted();
  void tell_done();
  /// After that: whether there is nobody left to wait for.
  [[nodiscard]] bool all_done() const { return all_done_ || (node_0_done_ && !line_); }
  [[nodiscard]] bool is_elastic() const { return options_.elastic; }
  /// "node 1"
  [[nodiscard]] std::string own_name() const;

 private:
  using Clock = std::chrono::steady_clock;

  void await_ranks(const Hooks& hooks);
  void seek();
  [[nodiscard]] node_protocol::Waiting describe_wait() const;
  [[noreturn]] void give_up(const node_protocol::Waiting& wait);
  void send(Frame frame);
  void listen();
  void hear(Frame frame);
  void on_line_ended();
  [[nodiscard]] NodeRanks own_ranks() const;

  RendezvousOptions options_;
  RendezvousConnector connector_;
  std::optional<Channel> line_;    ///< To the coordinator.
  std::uint32_t own_address_ = 0;  ///< Of this end of it, on another node than 0.
  std::optional<Coordinator> coordinator_;
  Clock::time_point pulsed_;
  bool under_way_ = false;  ///< The job has had an attempt, so no other node 0 will do.

  node_protocol::Join join_;
  std::optional<node_protocol::Waiting> waiting_;
  Clock::time_point waits_since_;  ///< For nodes that are missing, or for a word from node 0.
  std::optional<node_protocol::RanksAssigned> assigned_;
  std::optional<Diagnosis> dismissal_;

  News news_;
  bool halted_ = false;
  bool node_0_done_ = false;
  bool all_done_ = false;
};

}  // namespace gpurun
