#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "trainer/comm/collective.h"

namespace gpurun {

/// Collective operations on host memory. Every rank must make the same calls in the same order.
/// They wait for the other ranks; the supervisor holds the deadline, and ends the whole group.
class Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// If so the ranks' own cores do all the copying, and no collective can hide behind other work.
  [[nodiscard]] virtual bool shares_memory() const { return false; }

  /// Replaces `values` by their sum over the ranks.
  virtual void sum(std::span<float> values) = 0;
  virtual void sum(std::span<double> values) = 0;
  /// Starts a collective. `values` must be left alone until `finish` returns.
  virtual void start(CollectiveKind kind, CollectiveValues values) = 0;
  /// Lets those that have started advance, without waiting.
  virtual void advance() = 0;
  virtual void finish() = 0;
  /// Gives every rank the bytes of rank 0.
  virtual void broadcast(std::span<std::byte> bytes) = 0;

  /// Leaves the group in good order. After a failure, do not call it: exit instead.
  virtual void close() = 0;

  /// How many collectives this rank has entered. Any thread may ask.
  [[nodiscard]] std::int64_t collectives_entered() const {
    return entered_.load(std::memory_order_relaxed);
  }

 protected:
  void enter_collective() { entered_.fetch_add(1, std::memory_order_relaxed); }

 private:
  std::atomic<std::int64_t> entered_ = 0;
};

/// A group of one, which has nothing to do.
[[nodiscard]] std::unique_ptr<Communicator> make_single_communicator();
/// Joins the ranks that mpirun started. Call it once, and use the result on that thread only.
[[nodiscard]] std::unique_ptr<Communicator> make_mpi_communicator();

/// Whether this process is inside a call that waits for the other ranks. Such a call may spin, so
/// CPU time does not show it. Any thread may ask.
[[nodiscard]] bool waits_for_peers();

/// Marks such a call.
struct WaitingForPeers {
  WaitingForPeers();
  WaitingForPeers(const WaitingForPeers&) = delete;
  WaitingForPeers& operator=(const WaitingForPeers&) = delete;
  ~WaitingForPeers();
};

}  // namespace gpurun
