#include "trainer/graph/compiler.h"

#include <algorithm>
#include <utility>

#include "common/core/error.h"
#include "trainer/graph/lowering.h"
#include "trainer/graph/ops/loss.h"
#include "trainer/graph/schedule.h"
#include "trainer/program/dump.h"
#include "trainer/program/passes.h"
#include "trainer/program/step_params.h"

namespace gpurun {
namespace {

constexpr std::int64_t kFloat = bytes_of(DType::f32);

/// From the first weights that a matmul or convolution reads, which leaves out an embedding's
/// table.
Tensor product_weights(const graph::Graph& model) {
  const FlatLayout& flat = model.layout();
  const bool has_frozen = flat.total_floats > flat.changing_floats;
  const std::int64_t end = has_frozen ? flat.total_floats : flat.trained_floats;
  const Program program = lower(model, forward_only(model), {});
  const std::int64_t first = std::min(first_product_weight(program) / kFloat, end);
  return {.count = end - first, .offset = first * kFloat};
}

ArenaLayout lay_out_persistent(const FlatLayout& flat, const Objective& objective, bool keep_best,
                               std::int64_t bf16_weights) {
  ArenaLayout layout;
  const auto take = [&](std::int64_t count, DType dtype = DType::f32) {
    const Tensor tensor{.dtype = dtype, .count = count, .offset = layout.bytes};
    layout.bytes += round_up(tensor.bytes(), kAlignment);
    return tensor;
  };
  layout.weights = take(flat.total_floats);
  layout.best_weights = take(keep_best ? flat.changing_floats : 0);
  layout.first_moment = take(objective.rule.has_first_moment() ? flat.trained_floats : 0);
  layout.second_moment = take(objective.rule.has_second_moment() ? flat.trained_floats : 0);
  layout.step_totals = take(kStepTotalsFloats);
  layout.gradients = take(flat.trained_floats);
  layout.bf16_weights = take(bf16_weights, DType::bf16);
  layout.class_weights = take(std::ssize(objective.class_weights));
  layout.squared_norm = take(1, DType::f64);
  return layout;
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
    program.tensors[i].offset = full.tensors[i].offset;
  }
}

/// Packed rows seldom come near the most tokens. Placed by themselves, they leave the arena's end
/// untouched, and a system gives no memory for that.
void place_packed(Program& program, const Program& full, std::int64_t start, std::int64_t end) {
  if (place_tensors(program, start) > end) take_places(program, full);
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

Compiler::Compiler(graph::Graph model, const Objective& objective, const CompileOptions& options)
    : graph_(std::move(model)),
      objective_(objective),
      options_(options),
      rounded_(options.bf16 ? product_weights(graph_) : Tensor{}),
      layout_(lay_out_persistent(graph_.layout(), objective, options.keep_best, rounded_.count)) {
  const graph::Value outputs = graph_.output();
  const bool classifies = objective.loss == LossKind::cross_entropy;
  targets_ = classifies ? Tensor{DType::i32, 1} : Tensor{DType::f32, outputs.shape.channels};
  const std::int64_t row_floats =
      classifies ? std::int64_t{sizeof(RowScore)} / kFloat : targets_.count;
  scored_rows_ = scored_rows_for(options.capacity, row_floats);
  // The scores last from run to run, though not through a training step.
  activations_offset_ = layout_.bytes;
  scores_ = {.count = scored_rows_ * row_floats, .offset = activations_offset_};
  graph_.add(graph::Loss{outputs, objective.loss, objective.label_smoothing, layout_.class_weights,
                         layout_.step_totals, scores_});

  full_batch_ = build({.rows = options.capacity, .tokens = options.tokens, .training = true});
  evaluation_ =
      build({.rows = options.capacity, .tokens = options.capacity * graph_.longest_row()});
  layout_.bytes = std::max(place_tensors(full_batch_, activations_offset_),
                           place_tensors(evaluation_, end_of(scores_)));
}

Program Compiler::evaluation(std::optional<std::int64_t> tokens) const {
  if (!tokens) return evaluation_;
  Program program = build({.rows = options_.capacity, .tokens = *tokens});
  place_packed(program, evaluation_, end_of(scores_), layout_.bytes);
  return program;
}

Program Compiler::build(graph::LoweringOptions lowering, std::string* dump) const {
  lowering.sync_batch_norm = options_.sync_batch_norm;
  if (lowering.training) lowering.augmentation = objective_.augmentation;
  lowering.targets = targets_;
  lowering.weights_offset = layout_.weights.offset;
  lowering.gradients_offset = layout_.gradients.offset;

  Program program =
      lower(graph_, lowering.training ? with_gradients(graph_) : forward_only(graph_), lowering);
  note(dump, "lowering", program);
  fuse(program);
  note(dump, "fusion", program);
  if (options_.bf16 && lowering.training) {
    use_bf16(program, rounded_, layout_.bf16_weights, !lowering.accumulate);
    note(dump, "precision", program);
  }
  return program;
}

Program Compiler::training(const MicroBatch& part, std::string* dump) const {
  ensure(part.rows <= options_.capacity && part.tokens <= options_.tokens &&
             (part.rows > 0 || part.first),
         "a micro-batch fits");
  Program program = build({.rows = part.rows,
                           .tokens = part.tokens,
                           .longest = part.longest,
                           .training = true,
                           .accumulate = !part.first},
                          dump);
  if (part.tokens > 0) {
    place_packed(program, full_batch_, activations_offset_, layout_.bytes);
  } else {
    take_places(program, full_batch_);
  }
  note(dump, "placement", program);
  if (part.last) add_update(program);
  drop_empty_work(program);
  note(dump, "collectives and update", program);
  return program;
}

std::string Compiler::dump() const {
  std::string text = "# graph\n" + graph::dump(graph_);
  text += "\n# gradients\n" + graph::dump(graph_, with_gradients(graph_));
  static_cast<void>(training({.rows = options_.capacity, .tokens = options_.tokens}, &text));
  return text;
}

void Compiler::add_update(Program& program) const {
  program.operations.emplace_back(op::Vote{program.add(layout_.step_totals)});
  if (options_.distributed) {
    reduce_in_buckets(program, layout_.step_totals.offset,
                      layout_.gradients.offset + layout_.gradients.bytes(), options_.buckets);
  }
  TensorId squared_norm;
  if (objective_.clip_norm) {
    squared_norm = program.add(layout_.squared_norm);
    program.operations.emplace_back(op::SquaredNorm{program.add(layout_.gradients), squared_norm});
  }
  for (const FlatLayout::GroupRange& range : graph_.layout().groups) {
    const auto part_of = [&](const Tensor& buffer) {
      if (buffer.count == 0) return TensorId{};
      return program.add({.count = range.floats, .offset = buffer.offset + range.offset * kFloat});
    };
    OptimizerConfig rule = objective_.rule;
    rule.rate_scale = range.group.rate_scale;
    if (!range.group.decays) rule.weight_decay = 0;
    program.operations.emplace_back(op::Update{.rule = rule,
                                               .clip_norm = objective_.clip_norm.value_or(0),
                                               .gradients = part_of(layout_.gradients),
                                               .squared_norm = squared_norm,
                                               .weights = part_of(layout_.weights),
                                               .first_moment = part_of(layout_.first_moment),
                                               .second_moment = part_of(layout_.second_moment)});
  }
}

Program Compiler::copy(const Tensor& from, const Tensor& to) {
  Program program;
  program.operations.emplace_back(op::Activate{.x = program.add(from), .y = program.add(to)});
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
