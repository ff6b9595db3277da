#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <functional>
#include <optional>
#include "trainer/graph/arena_layout.h"
#include "trainer/graph/graph.h"
#include "trainer/program/buckets.h"
#include "trainer/program/objective_config.h"
#include "trainer/program/program.h"

namespace gpurun {
namespace graph {
struct LoweringOptions;
struct Schedule;
}  // namespace graph

/// What all programs of one worker have in common.
struct CompileOptions {
  std::int64_t capacity = 1;  ///< The most rows in one run.
  std::int64_t tokens = 0;    ///< Of packed rows, the most in one run of training.
  bool distributed = false;
  bool sync_batch_norm = false;
  bool keep_best = false;
  /// Train with bfloat16 activations. Evaluation stays float32, unless some weights are not.
  bool bf16 = false;
  bool bf16_products = false;  ///< In its place on the CPU: training's matmuls `may_round`.
  BucketSizes buckets;
  bool bf16_gradients = false;  ///< As they travel.
  Shard shard;
  /// Without sharding, workers may still divide the update: each then has all moments, but keeps
  /// only its piece of them current. The gradients are added up after the backward pass.
  std::optional<Shard> divided_update;
  bool recompute = false;
  std::int64_t shared = 0;  ///< As in `LoweringOptions`, for training.
};

/// One run's part in a step.
struct MicroBatch {
  std::int64_t rows = 0;
  bool first = true;         ///< It starts the gradients; the others add to them.
  bool last = true;          ///< It reduces the gradients and updates the weights.
  std::int64_t tokens = 0;   ///< What packed rows have room for.
  std::int64_t longest = 0;  ///< As in `LoweringOptions`.
  std::int64_t counted = 0;  ///< Likewise.
  /// Where each part has collectives, this tells those apart that differ on any rank.
  std::int64_t kind = 0;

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

/// Those of the products in a training pass, with nothing computed twice.
[[nodiscard]] double training_flops(const graph::Graph& model, const MicroBatch& part,
                                    std::int64_t shared);

/// How many first tokens its training can compute once for all rows, if these have so many in
/// common. Dropout would make them differ.
[[nodiscard]] std::int64_t sharable_tokens(const graph::Graph& model, std::int64_t common);

/// A language model's programs for one row, over an arena that starts with the weights. Both go on
/// from `StepParams::first_position` tokens, of at most `context` in all.
struct GenerationPasses {
  static constexpr std::int64_t kChunk = 64;
  Program read;  ///< Takes up to `kChunk` tokens in.
  Program next;  ///< Takes one, and gives the scores for the one after it.
  std::int64_t arena_bytes = 0;
};
[[nodiscard]] GenerationPasses compile_generation(const graph::Graph& model, std::int64_t context);

/// Turns a model's graph into programs over one arena. The objective must outlive it.
class Compiler {
 public:
  Compiler(graph::Graph model, const Objective& objective, const CompileOptions& options);

  [[nodiscard]] const ArenaLayout& layout() const { return layout_; }
  /// The model, with its parameters where this worker has them.
  [[nodiscard]] const graph::Graph& graph() const { return graph_; }

  /// It adds each pass's result to `dump`, if there is one.
  [[nodiscard]] Program training(const MicroBatch& part, std::string* dump = nullptr) const;
  /// Scores `capacity` rows. Its result is the `op::Score` of `scored_rows` rows, a multiple of
  /// that. `tokens` is as in `compile_forward`.
  [[nodiscard]] Program evaluation(std::optional<std::int64_t> tokens = {}) const;
  /// For a language model, whose result is the `StepTotals` of the rows.
  [[nodiscard]] Program evaluation(const MicroBatch& part) const;
  [[nodiscard]] std::int64_t scored_rows() const { return scored_rows_; }
  /// For a language model. They may need a larger arena than training does.
  [[nodiscard]] GenerationPasses generation(std::int64_t context) const;
  // All ranks must run these together.
  [[nodiscard]] Program save_best_weights() const;
  [[nodiscard]] Program restore_best_weights() const;
  /// Under `divided_update`, brings all moments up to date.
  [[nodiscard]] Program gather_moments() const;
  /// Its result is the squared norm of the weights and moments, which is finite if they all are.
  [[nodiscard]] Program state_norm() const;
  /// The graph, and what each pass makes of it for a full batch, as text.
  [[nodiscard]] std::string dump() const;

 private:
  [[nodiscard]] Program build(graph::LoweringOptions lowering, std::string* dump = nullptr) const;
  /// Sets `scores_`, too.
  void add_loss();
  /// Calls visit(weights, best weights) for each stretch of them that this worker keeps.
  void for_each_best(const std::function<void(const Tensor&, const Tensor&)>& visit) const;
  [[nodiscard]] graph::Schedule training_schedule() const;
  [[nodiscard]] bool has_narrow_weights() const {
    return graph_.layout().wide_floats < graph_.layout().total_floats;
  }

  graph::Graph graph_;  ///< With the loss.
  const Objective& objective_;
  CompileOptions options_;
  Tensor targets_;  ///< Of one row.
  Tensor rounded_;  ///< The part of the weights that `bf16_weights` is a copy of.
  ArenaLayout layout_;
  std::vector<ShardedBucket> buckets_;
  std::int64_t activations_offset_ = 0;
  Program full_batch_;  ///< A training pass at capacity, placed.
  std::int64_t scored_rows_ = 0;
  bool predicts_tokens_;
  Tensor scores_;
  Program evaluation_;  ///< Likewise.
};

}  // namespace gpurun
