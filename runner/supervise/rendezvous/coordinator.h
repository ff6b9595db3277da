#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/supervise/rendezvous/roster.h"

namespace gpurun {

/// Why an elastic job ends with node 0, to which `what` has happened.
[[nodiscard]] Diagnosis explain_loss_of_node_0(const RendezvousOptions& options,
                                               const std::string& what);

/// What node 0 does for the whole job: it decides when an attempt starts, with which nodes, and
/// what has ended it. So all nodes agree on what counts as a restart. Node 0 itself is connected
/// like any other. No call waits.
class Coordinator {
 public:
  /// `options` must outlive this. `own` leads to node 0's `Rendezvous`.
  Coordinator(const RendezvousOptions& options, Descriptor own);
  Coordinator(const Coordinator&) = delete;
  Coordinator& operator=(const Coordinator&) = delete;
  /// Tells the nodes that are left how the job has ended.
  ~Coordinator();

  /// Its other end has proven that it belongs to the job.
  void add(Descriptor socket);
  /// Takes the nodes' messages, and acts on them and on the time.
  void serve();
  void watch(std::vector<pollfd>& watched) const;

  /// Whether the next attempt can start.
  [[nodiscard]] bool is_ready() const;
  /// Starts it, with that `MASTER_PORT`.
  void start(int port);
  /// What keeps it from starting.
  [[nodiscard]] node_protocol::Waiting describe_wait() const;
  /// There will be no further attempt, for this reason. Only the first counts.
  void close(const Diagnosis& reason);
  [[nodiscard]] std::optional<std::uint32_t> own_address() const { return roster_.own_address(); }

 private:
  using Node = Roster::Node;
  enum class Phase {
    gathering,
    running,
    failing,  ///< Of an elastic job, until it is known that no node is lost.
    over
  };

  void hear(Node& node, Frame frame);
  void on_failure(Node& node, CommandFailure failure);
  void drop_the_lost();
  [[nodiscard]] bool is_silent(const Node& node) const;
  void on_loss(Node& node, const std::string& what);
  void regroup(const std::string& reason);
  void stop_to_regroup(const std::string& reason);
  void advance();
  void hold_last_call(bool wanted);
  [[nodiscard]] bool is_last_call_over() const;
  void tell_seated(const Frame& frame);
  void tell_waiting();

  const RendezvousOptions& options_;
  Roster roster_;
  LoopClock clock_;
  Phase phase_ = Phase::gathering;
  bool under_way_ = false;  ///< There has been an attempt.
  bool was_short_ = true;   ///< Of the least number of nodes, since the last attempt.
  std::optional<LoopClock::Duration> last_call_ends_;
  std::optional<Diagnosis> failure_;  ///< Of the last attempt.
  std::vector<std::string> changes_;  ///< Of the nodes, since it began.
  bool regrouped_ = false;            ///< It was stopped for such a change.
  std::optional<std::string> ended_;  ///< A node without which a job of fixed size cannot restart.
};

}  // namespace gpurun
