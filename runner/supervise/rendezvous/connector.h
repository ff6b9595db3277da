#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runner/agent/port_reservation.h"
#include "runner/supervise/rendezvous/handshake.h"

namespace gpurun {

/// Where the nodes of a job find each other, if the user starts a `gpurun launch` on each.
struct RendezvousOptions {
  int least_nodes = 1;
  int most_nodes = 1;
  bool elastic = false;  ///< Nodes may come and go while the job runs.
  /// Without one, node 0 is whichever can listen at the address, and the others come as they may.
  std::optional<int> node;
  bool may_host = true;  ///< Whether a node without a rank may become node 0.
  std::string host;
  int port = 0;
  bool hands_port_on = false;  ///< The first attempt has the same port for its `MASTER_PORT`.
  std::string own_address;     ///< By which the others' workers reach this node; may be empty.
  std::string key;             ///< From `rendezvous_key`.
  std::chrono::seconds timeout{600};
  std::chrono::seconds last_call{30};     ///< For more nodes, once the least have come.
  std::chrono::seconds read_timeout{60};  ///< For a handshake.
  std::chrono::seconds silence{60};       ///< After which a node that is cut off is lost.

  [[nodiscard]] std::string place() const { return host + ':' + std::to_string(port); }
};

/// How a node gets its connections: node 0 listens, and the others call it. Only a connection whose
/// other end has proven that it belongs to the job comes through.
class RendezvousConnector {
 public:
  explicit RendezvousConnector(RendezvousOptions options) : options_(std::move(options)) {}

  /// For a node that has no connection yet: listens if it is node 0, and else calls that node.
  /// Throws if it has to listen and cannot.
  void seek();
  /// Those that have been proven since the last call. It never waits, and throws if node 0 belongs
  /// to another job.
  [[nodiscard]] std::vector<Descriptor> arrivals();
  /// Stops listening. A port that is handed on stays reserved, so that no other launch takes it.
  void close();
  void watch(std::vector<pollfd>& watched) const;

  [[nodiscard]] bool hosts() const { return hosts_; }
  /// Why there is no connection to node 0.
  [[nodiscard]] const std::string& obstacle() const { return obstacle_; }
  /// How many nodes of other jobs have been turned away.
  [[nodiscard]] int strangers() const { return strangers_; }

 private:
  [[nodiscard]] bool try_to_host(std::optional<std::uint32_t> address);
  void greet(Descriptor socket, Handshake::Side side);

  RendezvousOptions options_;
  bool hosts_ = false;
  std::optional<PortReservation> reservation_;
  Descriptor listener_;
  std::list<Handshake> handshakes_;
  std::string obstacle_;
  int strangers_ = 0;
};

}  // namespace gpurun
