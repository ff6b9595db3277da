#include "trainer/model/compiler.h"

#include <algorithm>

#include "common/core/error.h"
#include "trainer/program/controls.h"
#include "trainer/program/passes.h"

namespace gpurun {
namespace {

/// The floats before the first that a matmul or convolution reads: an embedding's table, if any.
std::int64_t floats_before_products(const Network& network) {
  const auto first =
      std::ranges::find(network.parameters, Parameter::Start::uniform, &Parameter::start);
  return first != network.parameters.end() ? first->offset : network.learned_floats;
}

ArenaLayout lay_out_lasting(const Network& network, const Objective& objective,
                            const WorkerShape& shape) {
  ArenaLayout layout;
  const auto take = [&](std::int64_t count, DType dtype = DType::f32) {
    const Tensor tensor{.dtype = dtype, .count = count, .offset = layout.bytes};
    layout.bytes += round_up(tensor.bytes(), kAlignment);
    return tensor;
  };
  layout.weights = take(network.total_floats);
  layout.best_weights = take(shape.keep_best ? network.total_floats : 0);
  layout.first_moment = take(objective.rule.has_first_moment() ? network.learned_floats : 0);
  layout.second_moment = take(objective.rule.has_second_moment() ? network.learned_floats : 0);
  layout.step_totals = take(kStepTotalsFloats);
  layout.gradients = take(network.learned_floats);
  layout.bf16_weights =
      take(shape.bf16 ? network.learned_floats - floats_before_products(network) : 0, DType::bf16);
  layout.class_weights = take(std::ssize(objective.class_weights));
  layout.squared_norm = take(1, DType::f64);
  return layout;
}

TensorId add_if_needed(Program& program, const Tensor& tensor) {
  return tensor.count > 0 ? program.add(tensor) : TensorId{};
}

/// Of one row in `op::Score`.
std::int64_t score_floats(const Network& network) {
  return network.task == Task::classification ? std::int64_t{sizeof(RowScore) / sizeof(float)}
                                              : network.format.targets;
}

/// The scores of many runs gather on the device, so that the host seldom waits for them.
std::int64_t scored_rows_for(const Network& network, std::int64_t capacity) {
  constexpr std::int64_t kMostFloats = std::int64_t{1} << 18;
  constexpr std::int64_t kMostRuns = 64;
  return capacity *
         std::clamp<std::int64_t>(kMostFloats / (capacity * score_floats(network)), 1, kMostRuns);
}

}  // namespace

Compiler::Compiler(const Network& network, const Objective& objective, const WorkerShape& shape)
    : network_(network),
      objective_(objective),
      shape_(shape),
      layout_(lay_out_lasting(network, objective, shape)),
      scored_rows_(scored_rows_for(network, shape.capacity)) {
  Program full = build({.rows = shape.capacity, .sync_batch_norm = shape.sync_batch_norm});
  evaluation_ = build({.rows = shape.capacity, .training = false, .scores = true});
  const std::int64_t start = layout_.bytes;
  // The scores last from run to run, though not through a training step.
  Tensor& scores = evaluation_[evaluation_.result];
  scores.offset = start;
  layout_.bytes =
      std::max(place_tensors(full, start),
               place_tensors(evaluation_, start + round_up(scores.bytes(), kAlignment)));
  full_batch_ = std::move(full.tensors);
}

Program Compiler::build(const Pass& pass) const {
  Builder builder(pass);
  Program& program = builder.program();
  const Forward forward = add_forward(builder, network_, objective_.augmentation);
  if (pass.training) {
    const TensorId doutputs = builder.like(forward.outputs);
    builder.emit(op::Loss{.kind = objective_.loss,
                          .rows = pass.rows,
                          .outputs = forward.outputs.shape.channels,
                          .label_smoothing = objective_.label_smoothing,
                          .accumulate = pass.accumulate,
                          .x = forward.outputs.id,
                          .targets = forward.targets,
                          .class_weights = add_if_needed(program, layout_.class_weights),
                          .dx = doutputs,
                          .step_totals = program.add(layout_.step_totals)});
    builder.add_gradient(forward.outputs, doutputs);
    builder.emit_backward();
  } else {
    add_scores(builder, forward);
  }

  for (std::size_t i = 0; i < network_.parameters.size(); ++i) {
    const Weight& weight = builder.parameters()[i].second;
    const std::int64_t offset = network_.parameters[i].offset * bytes_of(DType::f32);
    program[weight.value].offset = layout_.weights.offset + offset;
    if (weight.gradient) program[weight.gradient].offset = layout_.gradients.offset + offset;
  }
  fuse(program);
  if (shape_.bf16 && pass.training) {
    const Tensor copied{
        .count = layout_.bf16_weights.count,
        .offset = layout_.weights.offset + floats_before_products(network_) * bytes_of(DType::f32)};
    use_bf16(program, copied, layout_.bf16_weights, !pass.accumulate);
  }
  return std::move(program);
}

void Compiler::add_scores(Builder& builder, const Forward& forward) const {
  Program& program = builder.program();
  program.result = program.add({.count = scored_rows_ * score_floats(network_)});
  builder.emit(op::Score{.kind = objective_.loss,
                         .rows = builder.pass().rows,
                         .outputs = forward.outputs.shape.channels,
                         .label_smoothing = objective_.label_smoothing,
                         .x = forward.outputs.id,
                         .targets = forward.targets,
                         .class_weights = add_if_needed(program, layout_.class_weights),
                         .scores = program.result});
}

Program Compiler::training(const MicroBatch& part) const {
  ensure(part.rows <= shape_.capacity && (part.rows > 0 || part.first), "a micro-batch fits");
  Program program = build(
      {.rows = part.rows, .accumulate = !part.first, .sync_batch_norm = shape_.sync_batch_norm});
  // Fewer rows give the same tensors, only smaller, so they take the full batch's places.
  ensure(program.tensors.size() == full_batch_.size(), "all training passes are alike");
  for (std::size_t i = 0; i < full_batch_.size(); ++i) {
    program.tensors[i].offset = full_batch_[i].offset;
  }
  if (part.last) add_update(program);
  drop_empty_work(program);
  return program;
}

void Compiler::add_update(Program& program) const {
  program.operations.emplace_back(op::Vote{program.add(layout_.step_totals)});
  if (shape_.distributed) {
    reduce_in_buckets(program, layout_.step_totals.offset,
                      layout_.gradients.offset + layout_.gradients.bytes(), shape_.buckets);
  }
  op::Update update{
      .rule = objective_.rule,
      .gradients = program.add(layout_.gradients),
      .weights = program.add({.count = network_.learned_floats, .offset = layout_.weights.offset}),
      .first_moment = add_if_needed(program, layout_.first_moment),
      .second_moment = add_if_needed(program, layout_.second_moment)};
  if (objective_.clip_norm) {
    update.clip_norm = *objective_.clip_norm;
    update.squared_norm = program.add(layout_.squared_norm);
    program.operations.emplace_back(
        op::SquaredNorm{.x = update.gradients, .y = update.squared_norm});
  }
  program.operations.emplace_back(update);
}

Program Compiler::evaluation() const { return evaluation_; }

Program Compiler::copy(const Tensor& from, const Tensor& to) {
  Program program;
  program.operations.emplace_back(op::Activate{.x = program.add(from), .y = program.add(to)});
  return program;
}

Program Compiler::state_norm() const {
  Program program;
  program.result = program.add(layout_.squared_norm);
  program.operations.emplace_back(op::SquaredNorm{
      .x = program.add({.count = layout_.step_totals.offset / bytes_of(DType::f32), .offset = 0}),
      .y = program.result});
  return program;
}

}  // namespace gpurun
