#include "trainer/graph/arena_layout.h"

#include "trainer/program/step_params.h"

namespace gpurun {

Tensor part_of(const Tensor& buffer, const Shard::Range& range) {
  if (buffer.count == 0) return {};
  return {.count = range.count, .offset = buffer.offset + range.first * bytes_of(DType::f32)};
}

Tensor ArenaLayout::whole_gradients(const FlatLayout& flat, const Shard& shard) const {
  if (shard.kind != Sharding::gradients) return gradients;
  return {.count = flat.trained_floats, .offset = std::int64_t{1} << 60};
}

std::vector<ShardedBucket> ArenaLayout::buckets(const FlatLayout& flat, const Shard& shard) const {
  const Tensor whole = whole_gradients(flat, shard);
  std::vector<ShardedBucket> all;
  for (const FlatLayout::GroupRange& bucket : flat.buckets) {
    const Tensor piece = part_of(whole, shard.piece_of(bucket));
    all.push_back({.whole = part_of(whole, {bucket.offset, bucket.floats}),
                   .piece = piece,
                   .kept = shard.kind == Sharding::gradients
                               ? part_of(gradients, shard.kept_of(bucket))
                               : piece});
  }
  return all;
}

ArenaLayout lay_out_arena(const FlatLayout& flat, const Objective& objective, const Shard& shard,
                          bool keep_best, std::int64_t bf16_weights, bool bf16_gradients) {
  ArenaLayout layout;
  const auto take = [&](std::int64_t count, DType dtype = DType::f32) {
    const Tensor tensor{.dtype = dtype, .count = count, .offset = layout.bytes};
    layout.bytes += round_up(tensor.bytes(), kAlignment);
    return tensor;
  };
  const std::int64_t own = flat.trained_floats / shard.ranks;
  layout.weights = take(flat.total_floats);
  layout.best_weights = take(keep_best ? own + flat.changing_floats - flat.trained_floats : 0);
  layout.first_moment = take(objective.rule.has_first_moment() ? own : 0);
  layout.second_moment = take(objective.rule.has_second_moment() ? own : 0);
  layout.step_totals = take(kStepTotalsFloats);
  layout.gradients = take(shard.kind == Sharding::gradients ? own : flat.trained_floats);
  layout.bf16_weights = take(bf16_weights, DType::bf16);
  const bool has_copy = bf16_gradients && shard.kind != Sharding::gradients;
  layout.bf16_gradients = take(has_copy ? flat.trained_floats : 0, DType::bf16);
  layout.class_weights = take(std::ssize(objective.class_weights));
  layout.squared_norm = take(1, DType::f64);
  return layout;
}

}  // namespace gpurun
