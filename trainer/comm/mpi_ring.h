#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "trainer/comm/collective.h"
#include "trainer/comm/mpi_calls.h"

namespace gpurun {

/// Collectives that go on beside other work, as messages from each rank to the next. A piece goes
/// round once to be added up and once to be handed out, so a rank sends less than twice its values
/// however many ranks there are, and all links are busy at once. Open MPI's own non-blocking sum
/// in place goes up and down a tree, whole.
///
/// Many short rounds travel at once, each at its own pace. So a call to `advance` leaves the
/// kernel's sockets with enough to send until the next.
class MpiRing {
 public:
  MpiRing(int rank, int size) : rank_(rank), size_(size) {}

  void start(CollectiveKind kind, CollectiveValues values);
  /// Does what can be done without waiting.
  void advance();
  void finish();

 private:
  /// Over TCP, Open MPI sends less than 64 KiB without first asking the receiver.
  static constexpr std::size_t kMessageBytes = 63U << 10U;
  static constexpr std::size_t kLanes = 64;

  /// At hop h a rank sends the piece of the rank h + 1 before it. The first `size - 1` hops are the
  /// reduce-scatter, and the others the all-gather.
  struct Round {
    CollectiveValues values;
    std::size_t done = 0;  ///< As in `round_of`.
    int hop = 0;
    int end_hop = 0;
    int tag = 0;
  };
  /// Partial sums: one arrives while the one before is sent on.
  struct alignas(64) Staging {
    std::array<std::array<std::byte, kMessageBytes>, 2> messages;
  };

  /// Returns whether any message was sent or received.
  bool poll(bool wait);
  void fill_lanes();
  template <typename T>
  void begin_hop(std::size_t lane, const Round& round, std::span<T> values);
  template <typename T>
  void end_hop(std::size_t lane, const Round& round, std::span<T> values);
  template <typename T>
  [[nodiscard]] std::span<T> piece_sent(const Round& round, int hop, std::span<T> values) const;
  template <typename T>
  [[nodiscard]] T* staged(std::size_t lane, int hop) const;

  int rank_;
  int size_;
  int next_tag_ = 0;
  std::deque<Round> waiting_;
  std::array<std::optional<Round>, kLanes> lanes_;
  std::size_t travelling_ = 0;
  /// Each lane's receive and send.
  std::vector<MPI_Request> requests_ = std::vector<MPI_Request>(2 * kLanes, MPI_REQUEST_NULL);
  std::unique_ptr<std::array<Staging, kLanes>> staging_ =
      std::make_unique_for_overwrite<std::array<Staging, kLanes>>();
};

}  // namespace gpurun
