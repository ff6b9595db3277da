#include "trainer/graph/compiler.h"

#include <algorithm>
#include <utility>

#include "common/core/error.h"
#include "trainer/graph/lowering.h"
#include "trainer/graph/ops/attention.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/loss.h"
#include "trainer/graph/ops/next_token.h"
#include "trainer/graph/schedule.h"
#include "trainer/graph/step_end.h"
#include "trainer/program/dump.h"
#include "trainer/program/operation_info.h"
#include "trainer/program/passes.h"
#include "trainer/program/ranking_limits.h"
#include "trainer/program/step_params.h"

namespace gpurun {
namespace {

constexpr std::int64_t kFloat = bytes_of(DType::f32);

/// From the first weights that a matmul or convolution reads, which leaves out an embedding's
/// table.
Tensor product_weights(const graph::Graph& model) {
  const FlatLayout& flat = model.layout();
  const bool has_frozen = flat.wide_floats > flat.changing_floats;
  const std::int64_t end = has_frozen ? flat.wide_floats : flat.trained_floats;
  const Program program = lower(model, forward_only(model), {.training = true});
  const std::int64_t first = std::min(first_product_weight(program) / kFloat, end);
  return {.count = end - first, .offset = first * kFloat};
}

graph::Graph laid_out(graph::Graph model, const CompileOptions& options) {
  model.finish({.shards = options.shard.ranks, .bf16 = options.bf16});
  return model;
}

/// The scores of many runs gather on the device, so that the host seldom waits for them.
std::int64_t scored_rows_for(std::int64_t capacity, std::int64_t row_floats) {
  constexpr std::int64_t kMostFloats = std::int64_t{1} << 18;
  constexpr std::int64_t kMostRuns = 64;
  return capacity * std::clamp<std::int64_t>(kMostFloats / (capacity * row_floats), 1, kMostRuns);
}

std::int64_t end_of(const Tensor& tensor) {
  return tensor.offset + round_up(tensor.bytes(), kAlignment);
}

void note(std::string* text, const char* pass, const Program& program) {
  if (text != nullptr) *text += std::string("\n# ") + pass + "\n" + dump(program);
}

/// Fewer rows or tokens give the same tensors, only smaller, so they can take those of `full`.
void take_places(Program& program, const Program& full) {
  ensure(program.tensors.size() == full.tensors.size(), "passes of all sizes are alike");
  for (std::size_t i = 0; i < full.tensors.size(); ++i) {
    ensure(program.tensors[i].bytes() <= full.tensors[i].bytes(), "no tensor outgrows its place");
    program.tensors[i].offset = full.tensors[i].offset;
  }
}

/// Packed rows seldom come near the most tokens. Placed by themselves, they leave the arena's end
/// untouched, and a system gives no memory for that.
void place_packed(Program& program, const Program& full, std::int64_t start, std::int64_t end) {
  if (place_tensors(program, start) > end) take_places(program, full);
}

/// The cache starts at that offset. With `narrow`, which is given each program, they are in
/// bfloat16.
GenerationPasses generation_from(std::int64_t cache, const graph::Graph& model,
                                 std::int64_t context,
                                 const std::function<void(Program&)>& narrow) {
  // The padding of a last chunk is kept too, until later tokens take its place.
  const std::int64_t room = context + GenerationPasses::kChunk;
  std::int64_t start = cache;
  for (const graph::Attention& attention : model.all<graph::Attention>()) {
    start += round_up(2 * room * attention.key_width() * kFloat, kAlignment);
  }
  GenerationPasses passes;
  const auto build = [&](std::int64_t tokens, bool only_fills) {
    Program program = lower(model, forward_only(model),
                            {.tokens = tokens,
                             .bf16 = narrow != nullptr,
                             .cache = graph::LoweringOptions::Cache{cache, room, only_fills}});
    fuse(program);
    program[program.result].stays_float32 = !only_fills;
    if (narrow) narrow(program);
    passes.arena_bytes = std::max(passes.arena_bytes, place_tensors(program, start));
    return program;
  };
  passes.read = build(GenerationPasses::kChunk, true);
  passes.next = build(1, false);
  return passes;
}

}  // namespace

ForwardPass compile_forward(const graph::Graph& model, std::int64_t rows,
                            std::optional<std::int64_t> tokens) {
  const auto build = [&](std::int64_t room) {
    Program program = lower(model, forward_only(model), {.rows = rows, .tokens = room});
    fuse(program);
    return program;
  };
  const std::int64_t start = model.layout().total_floats * kFloat;
  Program full = build(rows * model.longest_row());
  const std::int64_t bytes = place_tensors(full, start);
  if (!tokens) return {std::move(full), bytes};
  Program program = build(*tokens);
  place_packed(program, full, start, bytes);
  return {std::move(program), bytes};
}

std::int64_t sharable_tokens(const graph::Graph& model, std::int64_t common) {
  const auto drops = [](const graph::Attention& attention) { return attention.dropout > 0; };
  const bool random = !model.all<graph::Dropout>().empty() ||
                      std::ranges::any_of(model.all<graph::Attention>(), drops);
  return random ? 0 : common;
}

double training_flops(const graph::Graph& model, const MicroBatch& part, std::int64_t shared) {
  graph::Graph graph = model;
  graph::LoweringOptions options{.rows = part.rows,
                                 .tokens = part.tokens,
                                 .counted = part.counted,
                                 .shared = shared,
                                 .training = true};
  if (graph.all<graph::NextToken>().empty()) {
    graph.add(graph::Loss{.outputs = graph.output(), .ensemble = graph::final_average(graph)});
  } else {
    options.next_token_totals = {.count = kStepTotalsFloats};
  }
  return flops_of(lower(graph, with_gradients(graph), options));
}

GenerationPasses compile_generation(const graph::Graph& model, std::int64_t context) {
  return generation_from(model.layout().total_floats * kFloat, model, context, {});
}

Compiler::Compiler(graph::Graph model, const Objective& objective, const CompileOptions& options)
    : graph_(laid_out(std::move(model), options)),
      objective_(objective),
      options_(options),
      rounded_(options.bf16 ? product_weights(graph_) : Tensor{}),
      layout_(lay_out_arena(graph_.layout(), objective, options.shard, options.keep_best,
                            rounded_.count, options.bf16_gradients)),
      buckets_(layout_.buckets(graph_.layout(), options.shard)),
      activations_offset_(layout_.bytes),
      predicts_tokens_(!graph_.all<graph::NextToken>().empty()) {
  if (predicts_tokens_) {
    scores_ = {.count = kStepTotalsFloats, .offset = activations_offset_};
  } else {
    add_loss();
  }
  full_batch_ = build({.rows = options.capacity, .tokens = options.tokens, .training = true});
  evaluation_ =
      build({.rows = options.capacity, .tokens = options.capacity * graph_.longest_row()});
  layout_.bytes = std::max(place_tensors(full_batch_, activations_offset_),
                           place_tensors(evaluation_, end_of(scores_)));
}

void Compiler::add_loss() {
  const graph::Value outputs = graph_.output();
  const bool classifies = objective_.loss == LossKind::cross_entropy;
  targets_ = classifies ? Tensor{DType::i32, 1} : Tensor{DType::f32, outputs.shape.channels};
  const bool keeps_outputs = !classifies || outputs.shape.channels <= kMostRankedClasses;
  const std::int64_t row_floats =
      keeps_outputs ? outputs.shape.channels : std::int64_t{sizeof(RowScore)} / kFloat;
  scored_rows_ = scored_rows_for(options_.capacity, row_floats);
  // The scores last from run to run, though not through a training step.
  scores_ = {.count = scored_rows_ * row_floats, .offset = activations_offset_};
  graph_.add(graph::Loss{outputs, objective_.loss, objective_.label_smoothing,
                         layout_.class_weights, layout_.step_totals, scores_, keeps_outputs,
                         graph::final_average(graph_)});
}

Program Compiler::evaluation(std::optional<std::int64_t> tokens) const {
  return tokens ? evaluation(MicroBatch{.rows = options_.capacity, .tokens = *tokens})
                : evaluation_;
}

Program Compiler::evaluation(const MicroBatch& part) const {
  Program program = build({.rows = part.rows, .tokens = part.tokens, .counted = part.counted});
  place_packed(program, evaluation_, end_of(scores_), layout_.bytes);
  return program;
}

GenerationPasses Compiler::generation(std::int64_t context) const {
  const std::function narrow = [&](Program& program) {
    use_bf16(program, rounded_, layout_.bf16_weights, true);
  };
  return generation_from(activations_offset_, graph_, context,
                         has_narrow_weights() ? narrow : nullptr);
}

graph::Schedule Compiler::training_schedule() const {
  return options_.recompute ? with_recomputation(graph_) : with_gradients(graph_);
}

Program Compiler::build(graph::LoweringOptions lowering, std::string* dump) const {
  lowering.sync_batch_norm = options_.sync_batch_norm;
  if (lowering.training) lowering.augmentation = objective_.augmentation;
  if (lowering.training) lowering.shared = options_.shared;
  lowering.targets = targets_;
  lowering.bf16 = lowering.training ? options_.bf16 : has_narrow_weights();
  lowering.fresh_gradients = options_.shard.kind == Sharding::gradients;
  if (predicts_tokens_)
    lowering.next_token_totals = lowering.training ? layout_.step_totals : scores_;
  lowering.weights_offset = layout_.weights.offset;
  lowering.gradients_offset = layout_.whole_gradients(graph_.layout(), options_.shard).offset;

  Program program =
      lower(graph_, lowering.training ? training_schedule() : forward_only(graph_), lowering);
  if (lowering.training && options_.recompute) drop_unread_work(program);
  note(dump, "lowering", program);
  fuse(program);
  note(dump, "fusion", program);
  if (lowering.bf16) {
    use_bf16(program, rounded_, layout_.bf16_weights, !lowering.accumulate);
    note(dump, "precision", program);
  }
  if (lowering.training && options_.bf16_products) let_matmuls_round(program);
  if (lowering.training && lowering.fresh_gradients) {
    scatter_from_temporaries(program, buckets_, lowering.accumulate);
    if (options_.bf16_gradients) narrow_reductions(program, {}, {});
    note(dump, "sharding", program);
  }
  return program;
}

Program Compiler::training(const MicroBatch& part, std::string* dump) const {
  ensure(part.rows <= options_.capacity && part.tokens <= options_.tokens &&
             (part.rows > 0 || part.first || options_.shard.kind == Sharding::gradients),
         "a micro-batch fits");
  Program program = build({.rows = part.rows,
                           .tokens = part.tokens,
                           .longest = part.longest,
                           .counted = part.counted,
                           .training = true,
                           .accumulate = !part.first},
                          dump);
  if (part.tokens > 0) {
    place_packed(program, full_batch_, activations_offset_, layout_.bytes);
  } else {
    take_places(program, full_batch_);
  }
  note(dump, "placement", program);
  if (part.last) end_step(program, graph_.layout(), layout_, objective_, options_);
  drop_empty_work(program);
  note(dump, "collectives and update", program);
  return program;
}

std::string Compiler::dump() const {
  std::string text = "# graph\n" + graph::dump(graph_);
  text += "\n# gradients\n" + graph::dump(graph_, training_schedule());
  static_cast<void>(training({.rows = options_.capacity, .tokens = options_.tokens}, &text));
  return text;
}

void Compiler::for_each_best(const std::function<void(const Tensor&, const Tensor&)>& visit) const {
  const FlatLayout& flat = graph_.layout();
  const Shard& shard = options_.shard;
  for (const FlatLayout::GroupRange& bucket : flat.buckets) {
    visit(part_of(layout_.weights, shard.piece_of(bucket)),
          part_of(layout_.best_weights, shard.kept_of(bucket)));
  }
  const std::int64_t sharded = flat.buckets.empty() ? 0 : flat.trained_floats;
  if (const std::int64_t rest = flat.changing_floats - sharded; rest > 0) {
    visit(part_of(layout_.weights, {sharded, rest}),
          part_of(layout_.best_weights, {sharded / shard.ranks, rest}));
  }
}

Program Compiler::save_best_weights() const {
  Program program;
  for_each_best([&](const Tensor& weights, const Tensor& best) {
    program.operations.emplace_back(
        op::Activate{.x = program.add(weights), .y = program.add(best)});
  });
  return program;
}

Program Compiler::restore_best_weights() const {
  Program program;
  for_each_best([&](const Tensor& weights, const Tensor& best) {
    program.operations.emplace_back(
        op::Activate{.x = program.add(best), .y = program.add(weights)});
  });
  for (const FlatLayout::GroupRange& bucket : graph_.layout().buckets) {
    program.operations.emplace_back(
        op::AllGather{program.add(part_of(layout_.weights, {bucket.offset, bucket.floats}))});
  }
  if (!buckets_.empty()) program.operations.emplace_back(op::AwaitReductions{});
  return program;
}

Program Compiler::gather_moments() const {
  Program program;
  for (const Tensor& moment : {layout_.first_moment, layout_.second_moment}) {
    if (moment.count > 0) program.operations.emplace_back(op::AllGather{program.add(moment)});
  }
  program.operations.emplace_back(op::AwaitReductions{});
  return program;
}

Program Compiler::state_norm() const {
  Program program;
  program.result = program.add(layout_.squared_norm);
  program.operations.emplace_back(
      op::SquaredNorm{.x = program.add({.count = layout_.saved_bytes() / kFloat, .offset = 0}),
                      .y = program.result});
  return program;
}

}  // namespace gpurun
