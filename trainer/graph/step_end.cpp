#include "trainer/graph/step_end.h"

#include <algorithm>
#include <vector>

#include "trainer/program/passes.h"

namespace gpurun {
namespace {

class StepEnd {
 public:
  StepEnd(Program& program, const FlatLayout& flat, const ArenaLayout& layout,
          const Objective& objective, const CompileOptions& options)
      : program_(program),
        flat_(flat),
        layout_(layout),
        objective_(objective),
        options_(options),
        buckets_(layout.buckets(flat, options.shard)),
        updated_(options.divided_update.value_or(Shard{}).piece_of(flat.trained_floats)) {}

  void add_reductions() {
    const TensorId totals = program_.add(layout_.step_totals);
    emit(op::Vote{totals});
    const op::AllReduce totals_apart{.deferred = true, .data = totals};
    const std::int64_t end = layout_.gradients.offset + layout_.gradients.bytes();
    if (is_divided()) {
      // Under `Sharding::gradients`, the pass has scattered its buckets already.
      if (options_.shard.kind == Sharding::optimizer) scatter_in_place(program_, buckets_);
      if (options_.divided_update) emit(op::ReduceScatter{program_.add(layout_.gradients)});
      emit(totals_apart);
      emit(op::AwaitReductions{});
    } else if (options_.distributed && options_.bf16_gradients) {
      emit(totals_apart);  // It ends with the last bucket, which is awaited once it is narrow.
      reduce_in_buckets(program_, layout_.gradients.offset, end, options_.buckets);
    } else if (options_.distributed) {
      reduce_in_buckets(program_, layout_.step_totals.offset, end, options_.buckets);
    }
    if (options_.bf16_gradients)
      narrow_reductions(program_, layout_.gradients, layout_.bf16_gradients);
  }

  void add_update() {
    const TensorId squared_norm = objective_.clip_norm ? add_squared_norm() : TensorId{};
    buckets_.empty() ? update_groups(squared_norm) : update_shards(squared_norm);
    const std::int64_t trained = flat_.trained_floats;
    if (is_divided()) emit(op::AwaitReductions{});
    if (!flat_.averaged) return;
    emit(op::UpdateAverage{add(layout_.weights, {0, trained}),
                           add(layout_.weights, {trained, trained})});
  }

 private:
  /// Whether a worker has the sums of only some gradients.
  [[nodiscard]] bool is_divided() const { return !buckets_.empty() || options_.divided_update; }

  void emit(const Operation& operation) { program_.operations.push_back(operation); }

  TensorId add(const Tensor& buffer, const Shard::Range& range) {
    return buffer.count > 0 ? program_.add(part_of(buffer, range)) : TensorId{};
  }

  TensorId add_squared_norm() {
    const TensorId norm = program_.add(layout_.squared_norm);
    if (options_.shard.kind == Sharding::optimizer) {
      for (const ShardedBucket& bucket : buckets_)
        emit(op::SquaredNorm{program_.add(bucket.kept), norm, &bucket != buckets_.data()});
    } else {
      const Tensor& all = layout_.gradients;
      emit(op::SquaredNorm{program_.add(buckets_.empty() ? part_of(all, updated_) : all), norm});
    }
    if (is_divided()) emit(op::AllReduce{.data = norm});
    return norm;
  }

  void update_groups(TensorId squared_norm) {
    for (const FlatLayout::GroupRange& range : flat_.groups) {
      const std::int64_t first = std::max(range.offset, updated_.first);
      const std::int64_t end =
          std::min(range.offset + range.floats, updated_.first + updated_.count);
      const Shard::Range piece{first, end - first};
      if (piece.count > 0) update(range.group, piece, piece, squared_norm);
    }
    if (options_.divided_update)
      emit(op::AllGather{add(layout_.weights, {0, flat_.trained_floats})});
  }

  void update_shards(TensorId squared_norm) {
    for (const FlatLayout::GroupRange& bucket : flat_.buckets) {
      update(bucket.group, options_.shard.piece_of(bucket), options_.shard.kept_of(bucket),
             squared_norm);
      emit(op::AllGather{add(layout_.weights, {bucket.offset, bucket.floats})});
    }
  }

  /// `kept` is where a sharded buffer has the `piece`.
  void update(const ParameterGroup& group, const Shard::Range& piece, const Shard::Range& kept,
              TensorId squared_norm) {
    OptimizerConfig rule = objective_.rule;
    rule.rate_scale = group.rate_scale;
    if (!group.decays) rule.weight_decay = group.l2_penalty;
    if (group.l2_penalty > 0 && rule.kind == OptimizerKind::adamw) rule.kind = OptimizerKind::adam;
    const bool has_all_gradients = options_.shard.kind != Sharding::gradients;
    emit(op::Update{.rule = rule,
                    .clip_norm = objective_.clip_norm.value_or(0),
                    .gradients = add(layout_.gradients, has_all_gradients ? piece : kept),
                    .squared_norm = squared_norm,
                    .weights = add(layout_.weights, piece),
                    .first_moment = add(layout_.first_moment, kept),
                    .second_moment = add(layout_.second_moment, kept)});
  }

  Program& program_;
  const FlatLayout& flat_;
  const ArenaLayout& layout_;
  const Objective& objective_;
  const CompileOptions& options_;
  std::vector<ShardedBucket> buckets_;
  Shard::Range updated_;  ///< Without sharding, the trained floats that this worker updates.
};

}  // namespace

void end_step(Program& program, const FlatLayout& flat, const ArenaLayout& layout,
              const Objective& objective, const CompileOptions& options) {
  StepEnd end(program, flat, layout, objective, options);
  end.add_reductions();
  end.add_update();
}

}  // namespace gpurun
