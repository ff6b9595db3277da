#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace gpurun {

/// Sums through memory that all ranks share, which copies less than Open MPI's messages do. Each
/// rank adds up one piece of the values, in a fixed order, and the others fetch it.
///
/// A rank that has to wait long sleeps. Open MPI would yield, which on a core that is shared with
/// other work costs it a whole turn each time.
class SharedSums {
 public:
  /// What each rank brings. It has a place for every rank's piece, and stays in the cache.
  static constexpr std::size_t kTrayBytes = 512U << 10U;

  /// `trays` are those of all ranks, end to end. No rank may start a sum before all have come this
  /// far. `while_waiting` is called every few milliseconds of a wait.
  SharedSums(std::byte* trays, int rank, int size, std::function<void()> while_waiting);

  /// The supervisor holds the deadline, as for any collective.
  void sum(std::span<float> values);
  void sum(std::span<double> values);

 private:
  struct Head;

  template <typename T>
  void sum_in_rounds(std::span<T> values);
  template <typename T>
  void sum_round(T* values, std::ptrdiff_t count);
  [[nodiscard]] Head& head(int tray) const;
  [[nodiscard]] bool shares_core() const;
  void meet();

  std::byte* trays_;
  int rank_;
  int size_;
  std::size_t place_bytes_;
  std::function<void()> while_waiting_;
};

}  // namespace gpurun
