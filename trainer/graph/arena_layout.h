#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>
#include "common/core/memory_savings.h"
#include "trainer/graph/parameter.h"
#include "trainer/program/objective_config.h"
#include "trainer/program/sharding.h"
#include "trainer/program/tensor.h"

namespace gpurun {

/// A worker's place among those that divide the optimiser's state.
struct Shard {
  Sharding kind = Sharding::none;
  std::int64_t rank = 0;
  std::int64_t ranks = 1;

  /// In floats, from the start of the flat buffer.
  struct Range {
    std::int64_t first = 0;
    std::int64_t count = 0;
  };
  [[nodiscard]] Range piece_of(const FlatLayout::GroupRange& bucket) const {
    return {bucket.offset + bucket.floats / ranks * rank, bucket.floats / ranks};
  }
  /// This worker's piece of so many floats, as a collective on the CPU cuts them.
  [[nodiscard]] Range piece_of(std::int64_t floats) const {
    const std::int64_t each = divide_up(floats, ranks);
    const std::int64_t first = std::min(each * rank, floats);
    return {first, std::min(each, floats - first)};
  }
  /// Its piece of a bucket in a buffer that holds only this worker's.
  [[nodiscard]] Range kept_of(const FlatLayout::GroupRange& bucket) const {
    return {bucket.offset / ranks, bucket.floats / ranks};
  }
};

/// The tensors that last from one run of a program to the next. One that is not needed is empty.
/// Under sharding, those that say so hold only this worker's pieces of the trained parameters.
struct ArenaLayout {
  Tensor weights;         ///< The flat buffer of all parameters.
  Tensor best_weights;    ///< Of the parameters that change; sharded.
  Tensor first_moment;    ///< Sharded.
  Tensor second_moment;   ///< Sharded.
  Tensor step_totals;     ///< Just before the gradients, so that one all-reduce carries both.
  Tensor gradients;       ///< Sharded by `Sharding::gradients`.
  Tensor bf16_weights;    ///< Those that products read, rounded at the start of each step.
  Tensor bf16_gradients;  ///< Where whole gradients are rounded to, if they travel so.
  Tensor class_weights;
  Tensor squared_norm;
  std::int64_t bytes = 0;  ///< Of the whole arena, whose rest holds activations.

  /// Of the weights, the best weights and the moments, which come first.
  [[nodiscard]] std::int64_t saved_bytes() const { return step_totals.offset; }
  /// Where the backward pass puts its gradients, which may be beyond any arena.
  [[nodiscard]] Tensor whole_gradients(const FlatLayout& flat, const Shard& shard) const;
  /// Empty without sharding.
  [[nodiscard]] std::vector<ShardedBucket> buckets(const FlatLayout& flat,
                                                   const Shard& shard) const;
};

/// Some floats of a buffer; none, if that is not needed.
[[nodiscard]] Tensor part_of(const Tensor& buffer, const Shard::Range& range);

/// Its `bytes` are yet without the activations.
[[nodiscard]] ArenaLayout lay_out_arena(const FlatLayout& flat, const Objective& objective,
                                        const Shard& shard, bool keep_best,
                                        std::int64_t bf16_weights, bool bf16_gradients);

}  // namespace gpurun
