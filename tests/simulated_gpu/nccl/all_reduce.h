#pragma once

#include <memory>

#include "tests/simulated_gpu/driver/services.h"
#include "tests/simulated_gpu/nccl/exchange.h"

namespace gpurun::simulated {

/// What the collectives of one rank's communicator share while they run.
struct Ring {
  std::unique_ptr<Exchange> exchange;
  int rank = 0;
  int size = 0;
  bool hangs = false;
  bool wrong = false;
  const void* running = nullptr;  // The collective that has begun and not ended.
};

[[nodiscard]] inline std::size_t bytes_of(const Collective& collective) {
  if (collective.type == ncclBfloat16) return collective.count * sizeof(std::uint16_t);
  return collective.count * (collective.type == ncclFloat64 ? sizeof(double) : sizeof(float));
}

/// A sum over the ranks, in rank order, as work on a stream; or one of its halves, which are a
/// reduce-scatter and an all-gather. Like NCCL's kernels, it waits for ever for a rank that has
/// gone.
class AllReduce {
 public:
  AllReduce(std::shared_ptr<Ring> ring, const Collective& collective, const void* source,
            void* target)
      : ring_(std::move(ring)), collective_(collective), source_(source), target_(target) {}

  Progress operator()();

 private:
  [[nodiscard]] bool ranks_agree() const;
  template <typename T>
  void sum(void* target, std::size_t bytes) const;
  /// Stores what this rank is due of the posted pieces.
  void receive(std::size_t bytes) const;
  /// Of one rank's piece, or of an all-reduce's whole.
  [[nodiscard]] std::size_t piece_bytes() const;

  std::shared_ptr<Ring> ring_;
  Collective collective_;
  const void* source_;
  void* target_;
  std::size_t done_ = 0;  // Bytes summed.
  bool posted_ = false;   // The next piece is in the exchange.
};

}  // namespace gpurun::simulated
