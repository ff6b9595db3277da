#include "trainer/graph/lowering.h"

#include <utility>

#include "trainer/graph/ops/input.h"

namespace gpurun::graph {
namespace {

Tensor place_in(std::int64_t flat_buffer, const Parameter& parameter) {
  return {.dtype = parameter.dtype,
          .count = parameter.count() + parameter.spare,
          .offset = flat_buffer + parameter.offset * bytes_of(DType::f32)};
}

}  // namespace

Program lower(const Graph& graph, const Schedule& schedule, const LoweringOptions& options) {
  ensure(graph.parameters().empty() || graph.layout().total_floats > 0, "a graph is finished");
  Lowering to(graph, schedule, options);
  for (const auto& [node, backward, again] : schedule.steps) {
    to.node_ = node;
    to.repeats_ = again;
    if (backward) {
      to.run_backward(graph.node(node));
    } else {
      to.run_forward(graph.node(node));
    }
  }
  if (!options.training) to.program_.result = to[graph.output()];
  return std::move(to.program_);
}

Lowering::Lowering(const Graph& graph, const Schedule& schedule, const LoweringOptions& options)
    : graph_(graph),
      schedule_(schedule),
      options_(options),
      results_(graph.size()),
      saved_(graph.size()),
      owners_(graph.size()),
      gradients_(graph.size()),
      has_gradient_(graph.parameters().size(), options.accumulate && !options.fresh_gradients) {
  if (options.targets.count > 0) {
    targets_ = tensor(
        Tensor{.dtype = options.targets.dtype, .count = options.rows * options.targets.count});
  }
}

void Lowering::run_forward(const Node& node) {
  results_[node_] = node.forward(*this);
  owners_[node_] = node_;
  for (const Value& x : node.uses.values) {
    if ((*this)[x] == result()) owners_[node_] = owners_[x.index];
  }
}

void Lowering::run_backward(const Node& node) {
  const TensorId dy = gradients_[owners_[node_]];
  ensure(dy || node_ == graph_.size() - 1, "all but the loss are given a gradient");
  if (owners_[node_] == node_) node.backward(*this, dy);
}

TensorId Lowering::operator[](const ParameterRef& weight) {
  if (!weight) return {};
  return tensor(place_in(options_.weights_offset,
                         options_.training ? graph_[weight] : graph_.for_inference(weight)));
}

TensorId Lowering::tensor(const Shape& shape) {
  return tensor(Tensor{.dtype = shape.kind == ShapeKind::tokens ? DType::i32 : DType::f32,
                       .count = cells(shape) * shape.channels});
}

TensorId Lowering::offsets(const Shape& shape) {
  const std::int64_t length = shape.packed ? 0 : shape.width;
  TensorId& y = offsets_[length];
  if (y) return y;
  y = tensor(Tensor{.dtype = DType::i32, .count = options_.rows + 1});
  op::Offsets find{
      .rows = options_.rows, .length = length, .record_bytes = graph_.record_bytes(), .y = y};
  if (shape.packed) find.offset = packed_input(graph_).offset;
  emit(find);
  return y;
}

TensorId Lowering::places(op::LoadTokens::Part part) {
  TensorId& y = places_[part];
  if (!y) y = packed_input(graph_).load_tokens(*this, {.part = part});
  return y;
}

TensorId Lowering::cache(std::int64_t count) {
  const Tensor kept{.count = count, .offset = options_.cache.value().offset + cached_bytes_};
  cached_bytes_ += round_up(kept.bytes(), kAlignment);
  return tensor(kept);
}

void Lowering::add_gradient(const Value& x, TensorId dx) {
  if (!needs_gradient(x)) return;
  TensorId& held = gradients_[owners_[x.index]];
  const TensorId sum = held ? tensor(x.shape) : dx;
  if (held) emit(op::Activate{.x = dx, .addend = held, .y = sum});
  held = sum;
}

Lowering::Gradient Lowering::gradient_of(const ParameterRef& weight) {
  if (!weight || !graph_[weight].trained()) return {};
  const bool accumulate = has_gradient_[weight.index];
  has_gradient_[weight.index] = true;
  return {tensor(place_in(options_.gradients_offset, graph_[weight])), accumulate};
}

Lowering::GradientPair Lowering::gradients_of(const ParameterRef& first,
                                              const ParameterRef& second) {
  const Gradient one = gradient_of(first);
  const Gradient other = gradient_of(second);
  const bool accumulate = one.accumulate || other.accumulate;
  const auto target = [&](const Gradient& gradient) {
    // One that is not wanted goes to a tensor that nothing reads.
    const TensorId id = gradient ? gradient.tensor : tensor(Tensor{.count = graph_[first].count()});
    if (accumulate && !gradient.accumulate) emit(op::Zero{id});
    return id;
  };
  return {target(one), target(other), accumulate};
}

}  // namespace gpurun::graph
