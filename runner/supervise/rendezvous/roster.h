#pragma once

#include <algorithm>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "common/protocol/channel.h"
#include "runner/agent/loop_clock.h"
#include "runner/supervise/rendezvous/connector.h"
#include "runner/supervise/rendezvous/messages.h"

namespace gpurun {

/// "2", or "1:4". All nodes must have the same.
[[nodiscard]] std::string describe_range(const RendezvousOptions& options);

/// Node 0's list of the nodes that have called: who is let in, and who gets which ranks.
class Roster {
 public:
  struct Node {
    enum class Standing {
      unknown,  ///< It has not asked to join, or has been refused.
      waiting,  ///< For its first attempt.
      seated,   ///< It had a part in the last attempt, and has one in the next.
      leaving   ///< It has none in the next, but its workers may still be saving.
    };

    Channel channel;
    std::optional<std::uint32_t> own_address;  ///< Of this end; none for node 0 itself.
    LoopClock::Duration heard{};
    std::optional<LoopClock::Duration> told;  ///< What it is waiting for.
    Standing standing = Standing::unknown;
    std::string host;
    std::optional<int> number;
    std::optional<node_protocol::Join> join;  ///< For the next attempt.
    bool halted = false;
    bool done = false;
    bool broken = false;  ///< It speaks another protocol.

    [[nodiscard]] bool is_own() const { return !own_address; }
    [[nodiscard]] bool is_waiting() const { return standing == Standing::waiting; }
    [[nodiscard]] bool is_seated() const { return standing == Standing::seated; }
    [[nodiscard]] bool is_present() const { return is_waiting() || is_seated(); }
    /// "node 1 (gpu7)"
    [[nodiscard]] std::string name() const;
  };

  /// `options` must outlive this.
  explicit Roster(const RendezvousOptions& options) : options_(options) {}

  /// Lets a node wait that has asked to join, or tells it why not.
  void admit(Node& node);
  /// Gives numbers to the seated nodes, and to as many of the waiting as there is room for. All of
  /// them have asked to join. Returns those that are new.
  std::vector<Node*> fill_seats();
  /// Tells the seated nodes their ranks, beside what is `shared`.
  void send_ranks(node_protocol::RanksAssigned shared);

  template <typename Predicate>
  [[nodiscard]] int count(Predicate holds) const {
    return static_cast<int>(std::ranges::count_if(nodes, holds));
  }
  /// Those among the least number of nodes that have not asked to join, as in "node 1, node 3".
  [[nodiscard]] std::string describe_absent() const;
  /// The address at which the seated nodes have reached this one; none if it is alone.
  [[nodiscard]] std::optional<std::uint32_t> own_address() const;

  std::list<Node> nodes;  ///< In the order of their coming, so node 0 is first.

 private:
  const RendezvousOptions& options_;
};

}  // namespace gpurun
