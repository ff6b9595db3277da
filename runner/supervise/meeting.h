#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <string>
#include <vector>

#include "runner/launch/program_command.h"
#include "runner/supervise/meeting_messages.h"
#include "trainer/protocol/channel.h"

namespace gpurun {

/// Where the nodes of a job find each other, if the user starts a `gpurun launch` on each.
struct Rendezvous {
  int nodes = 1;
  /// Without one, node 0 is whichever can listen at the address, and the others come as they may.
  std::optional<int> node;
  std::string host;
  int port = 0;
  std::string id;
  std::chrono::seconds patience{600};
};

/// One node's line to the others. They agree on ranks and a port before each attempt, and fail,
/// restart and finish together. Node 0 listens only until all have come.
class Meeting {
 public:
  /// What `seat` needs of its caller.
  struct Hooks {
    std::function<int()> claim_port;               ///< On node 0, once all are there.
    std::function<void()> check;                   ///< At least once a second; it may throw.
    std::function<void(const std::string&)> tell;  ///< A line for the user, who is waiting.
  };

  explicit Meeting(Rendezvous rendezvous) : rendezvous_(std::move(rendezvous)) {}

  /// Waits for all nodes to be ready for an attempt. Throws if one is gone, or does not come.
  [[nodiscard]] Seat seat(int workers, const Hooks& hooks);

  // These are for the attempt's event loop, and never wait.
  void watch(std::vector<pollfd>& watched) const;
  /// The attempt's first failure that another node has told of, or that node's loss.
  [[nodiscard]] std::optional<ProgramFailure> news();
  /// Only an attempt's first counts.
  void tell(const ProgramFailure& failure);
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
    std::optional<meeting::Join> join;  ///< For the next attempt.
    bool admitted = false;
    bool done = false;
    bool broken = false;  ///< It speaks another protocol.

    [[nodiscard]] bool is_gone() const { return broken || channel.ended(); }
  };

  void open();
  void call();
  void listen();
  void hear(Peer& peer, Frame frame);
  void admit(Peer& peer);
  void await(const Hooks& hooks, const std::function<bool()>& done);
  void seat_all(int workers, int port);
  void check_done();
  [[nodiscard]] std::string describe_wait() const;
  [[nodiscard]] Seat own_seat() const;

  Rendezvous rendezvous_;
  bool hosts_ = false;
  bool met_ = false;  ///< All have been seated once.
  Descriptor listener_;
  std::list<Peer> peers_;
  std::string obstacle_;  ///< Why node 0 was not reached.
  int workers_ = 0;
  std::optional<meeting::Seated> seated_;
  std::optional<std::string> refusal_;
  std::optional<ProgramFailure> failure_;
  bool told_ = false;
  bool done_ = false;
  bool all_done_ = false;
};

}  // namespace gpurun
