#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include "trainer/comm/collective.h"

namespace gpurun {

/// Sums and broadcasts through memory that all ranks share. Each rank adds up one piece of the
/// values, in a fixed order, and the others fetch it.
///
/// A rank that has to wait long sleeps, since to yield costs a whole turn on a core that is shared
/// with other work. The wait fails if another rank has ended; for one that is only late or frozen
/// the supervisor holds the deadline, as for any collective.
class SharedSums {
 public:
  /// What each rank brings. It has a place for every rank's piece, and stays in the cache.
  static constexpr std::size_t kBufferBytes = 512U << 10U;

  /// `buffers` are those of at least two ranks, end to end, and start as zeros. In a long wait,
  /// `is_alive` is asked every few milliseconds about each other rank that has come to a barrier.
  SharedSums(std::byte* buffers, int rank, int size, std::function<bool(int)> is_alive);

  void sum(std::span<float> values);
  void sum(std::span<double> values);
  void run(CollectiveKind kind, CollectiveValues values);
  /// Gives every rank the bytes of rank 0.
  void broadcast(std::span<std::byte> bytes);
  /// Returns when all ranks have called it.
  void barrier();

 private:
  struct Head;

  template <typename T>
  void run_rounds(CollectiveKind kind, std::span<T> values);
  /// piece(rank) is the span of values that the rank has in this round.
  template <typename Piece>
  void run_round(CollectiveKind kind, const Piece& piece);
  [[nodiscard]] Head& head(int buffer) const;
  [[nodiscard]] bool shares_core() const;
  void require_others(std::uint32_t generation) const;

  std::byte* buffers_;
  int rank_;
  int size_;
  std::size_t place_bytes_;
  std::function<bool(int)> is_alive_;
};

}  // namespace gpurun
