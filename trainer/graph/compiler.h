#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <optional>
#include "trainer/graph/graph.h"
#include "trainer/program/buckets.h"
#include "trainer/program/objective_config.h"
#include "trainer/program/program.h"

namespace gpurun {
namespace graph {
struct LoweringOptions;
}

/// The tensors that last from one run of a program to the next. One that is not needed is empty.
struct ArenaLayout {
  Tensor weights;       ///< The flat buffer of all parameters.
  Tensor best_weights;  ///< Of the parameters that change.
  Tensor first_moment;
  Tensor second_moment;
  Tensor step_totals;  ///< Just before the gradients, so that one all-reduce carries both.
  Tensor gradients;
  Tensor bf16_weights;  ///< Those that products read, rounded at the start of each step.
  Tensor class_weights;
  Tensor squared_norm;
  std::int64_t bytes = 0;  ///< Of the whole arena, whose rest holds activations.

  /// Of the weights, the best weights and the moments, which come first.
  [[nodiscard]] std::int64_t saved_bytes() const { return step_totals.offset; }
};

/// What all programs of one worker have in common.
struct CompileOptions {
  std::int64_t capacity = 1;  ///< The most rows in one run.
  std::int64_t tokens = 0;    ///< Of packed rows, the most in one run of training.
  bool distributed = false;
  bool sync_batch_norm = false;
  bool keep_best = false;
  bool bf16 = false;  ///< Train with bfloat16 activations. Evaluation stays float32.
  BucketSizes buckets;
};

/// One run's part in a step.
struct MicroBatch {
  std::int64_t rows = 0;
  bool first = true;         ///< It starts the gradients; the others add to them.
  bool last = true;          ///< It reduces the gradients and updates the weights.
  std::int64_t tokens = 0;   ///< What packed rows have room for.
  std::int64_t longest = 0;  ///< As in `LoweringOptions`.

  auto operator<=>(const MicroBatch&) const = default;
};

/// A program that computes a model's outputs, over an arena that starts with the weights.
struct ForwardPass {
  Program program;
  std::int64_t arena_bytes = 0;
};

/// It has the same operations as the pass that scores rows during training. Packed rows have room
/// for `tokens`, or else for any; the arena is always large enough for that.
[[nodiscard]] ForwardPass compile_forward(const graph::Graph& model, std::int64_t rows,
                                          std::optional<std::int64_t> tokens = {});

/// Turns a model's graph into programs over one arena. The objective must outlive it.
class Compiler {
 public:
  Compiler(graph::Graph model, const Objective& objective, const CompileOptions& options);

  [[nodiscard]] const ArenaLayout& layout() const { return layout_; }

  /// It adds each pass's result to `dump`, if there is one.
  [[nodiscard]] Program training(const MicroBatch& part, std::string* dump = nullptr) const;
  /// Scores `capacity` rows. Its result is the `op::Score` of `scored_rows` rows, a multiple of
  /// that. `tokens` is as in `compile_forward`.
  [[nodiscard]] Program evaluation(std::optional<std::int64_t> tokens = {}) const;
  [[nodiscard]] std::int64_t scored_rows() const { return scored_rows_; }
  /// Copies one lasting tensor to another.
  [[nodiscard]] static Program copy(const Tensor& from, const Tensor& to);
  /// Its result is the squared norm of the weights and moments, which is finite if they all are.
  [[nodiscard]] Program state_norm() const;
  /// The graph, and what each pass makes of it for a full batch, as text.
  [[nodiscard]] std::string dump() const;

 private:
  [[nodiscard]] Program build(graph::LoweringOptions lowering, std::string* dump = nullptr) const;
  void add_update(Program& program) const;

  graph::Graph graph_;  ///< With the loss.
  const Objective& objective_;
  CompileOptions options_;
  Tensor targets_;  ///< Of one row.
  Tensor rounded_;  ///< The part of the weights that `bf16_weights` is a copy of.
  ArenaLayout layout_;
  std::int64_t activations_offset_ = 0;
  Program full_batch_;  ///< A training pass at capacity, placed.
  std::int64_t scored_rows_ = 0;
  Tensor scores_;
  Program evaluation_;  ///< Likewise.
};

}  // namespace gpurun
