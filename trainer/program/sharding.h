#pragma once

#include <cstdint>
#include <span>
#include "trainer/program/program.h"

namespace gpurun {

/// A stretch of the flat gradients that one reduce-scatter carries, and this rank's piece of it.
struct ShardedBucket {
  Tensor whole;
  Tensor piece;
  Tensor kept;  ///< Where the piece's sum over the ranks and micro-batches ends up.
};

/// For gradients that have their place, so that `kept` is `piece`. Each bucket's reduce-scatter
/// starts as soon as the bucket is complete. The program must await them.
void scatter_in_place(Program& program, std::span<const ShardedBucket> buckets);

/// For gradients whose offsets lie beyond the arena, in a program that is yet to be placed. Each
/// bucket becomes a temporary tensor, which lasts until its piece has been added to `kept`, or
/// unless it is to `accumulate`, stored there. One bucket travels while the next is computed.
void scatter_from_temporaries(Program& program, std::span<const ShardedBucket> buckets,
                              bool accumulate);

}  // namespace gpurun
