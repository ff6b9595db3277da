#include "trainer/graph/lowering.h"

#include <utility>

namespace gpurun::graph {
namespace {

Tensor part_of(std::int64_t flat_buffer, const Parameter& parameter) {
  return {.count = parameter.count(),
          .offset = flat_buffer + parameter.offset * bytes_of(DType::f32)};
}

}  // namespace

Program lower(const Graph& graph, const Schedule& schedule, const Pass& pass) {
  Lowering to(graph, schedule, pass);
  for (const auto& [node, backward] : schedule.steps) {
    to.node_ = node;
    if (backward) {
      graph.node(node).backward(to, to.gradients_[to.result().index]);
    } else {
      to.results_[node] = graph.node(node).forward(to);
    }
  }
  if (!pass.training) to.program_.result = to[graph.output()];
  return std::move(to.program_);
}

Lowering::Lowering(const Graph& graph, const Schedule& schedule, const Pass& pass)
    : graph_(graph),
      schedule_(schedule),
      pass_(pass),
      results_(graph.size()),
      saved_(graph.size()),
      has_gradient_(graph.parameters().size(), pass.accumulate) {
  if (pass.targets.count > 0) {
    targets_ = tensor(Tensor{.dtype = pass.targets.dtype, .count = pass.rows * pass.targets.count});
  }
}

TensorId Lowering::operator[](const Weight& weight) {
  return weight ? tensor(part_of(pass_.weights_offset, graph_[weight])) : TensorId{};
}

TensorId Lowering::tensor(const Shape& shape) {
  return tensor(Tensor{.dtype = shape.kind == ShapeKind::tokens ? DType::i32 : DType::f32,
                       .count = pass_.rows * shape.count()});
}

void Lowering::add_gradient(const Value& x, TensorId dx) {
  if (!needs_gradient(x)) return;
  const auto [entry, first] = gradients_.try_emplace((*this)[x].index, dx);
  if (first) return;
  const TensorId sum = tensor(x.shape);
  emit(op::Activate{.x = dx, .addend = entry->second, .y = sum});
  entry->second = sum;
}

Lowering::Gradient Lowering::gradient_of(const Weight& weight) {
  if (!weight || !graph_[weight].trained()) return {};
  const bool accumulate = has_gradient_[weight.index];
  has_gradient_[weight.index] = true;
  return {tensor(part_of(pass_.gradients_offset, graph_[weight])), accumulate};
}

Lowering::GradientPair Lowering::gradients_of(const Weight& first, const Weight& second) {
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
