#pragma once

#include <cstdint>
#include <vector>

#include "trainer/model/builder.h"
#include "trainer/model/forward.h"
#include "trainer/model/network.h"
#include "trainer/program/buckets.h"
#include "trainer/program/objective.h"
#include "trainer/program/program.h"

namespace gpurun {

/// The tensors that last from one run of a program to the next. One that is not needed is empty.
struct ArenaLayout {
  Tensor weights;  ///< The network's flat buffer: learned tensors, then running statistics.
  Tensor best_weights;
  Tensor first_moment;
  Tensor second_moment;
  Tensor step_totals;  ///< Just before the gradients, so that one all-reduce carries both.
  Tensor gradients;
  Tensor bf16_weights;  ///< The learned tensors, rounded at the start of each step.
  Tensor class_weights;
  Tensor squared_norm;
  std::int64_t bytes = 0;  ///< Of the whole arena, whose rest holds activations.

  /// Of the weights, the best weights and the moments, which come first.
  [[nodiscard]] std::int64_t saved_bytes() const { return step_totals.offset; }
};

/// What all programs of one worker have in common.
struct WorkerShape {
  std::int64_t capacity = 1;  ///< The most rows in one run.
  bool distributed = false;
  bool sync_batch_norm = false;
  bool keep_best = false;
  bool bf16 = false;  ///< Train with bfloat16 activations. Evaluation stays float32.
  BucketSizes buckets;
};

/// One run's part in a step.
struct MicroBatch {
  std::int64_t rows = 0;
  bool first = true;  ///< It starts the gradients; the others add to them.
  bool last = true;   ///< It reduces the gradients and updates the weights.

  auto operator<=>(const MicroBatch&) const = default;
};

/// Turns a network into programs over one arena. Its arguments must outlive it.
class Compiler {
 public:
  Compiler(const Network& network, const Objective& objective, const WorkerShape& shape);

  [[nodiscard]] const ArenaLayout& layout() const { return layout_; }

  [[nodiscard]] Program training(const MicroBatch& part) const;
  /// Scores `capacity` rows. Its result is the `op::Score` of `scored_rows` rows, a multiple of
  /// that.
  [[nodiscard]] Program evaluation() const;
  [[nodiscard]] std::int64_t scored_rows() const { return scored_rows_; }
  /// Copies one lasting tensor to another.
  [[nodiscard]] static Program copy(const Tensor& from, const Tensor& to);
  /// Its result is the squared norm of the weights and moments, which is finite if they all are.
  [[nodiscard]] Program state_norm() const;

 private:
  [[nodiscard]] Program build(const Pass& pass) const;
  void add_scores(Builder& builder, const Forward& forward) const;
  void add_update(Program& program) const;

  const Network& network_;
  const Objective& objective_;
  WorkerShape shape_;
  ArenaLayout layout_;
  std::vector<Tensor> full_batch_;  ///< The tensors of a training pass at capacity, placed.
  std::int64_t scored_rows_ = 0;
  Program evaluation_;
};

}  // namespace gpurun
