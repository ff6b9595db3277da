#include <algorithm>
#include <limits>
#include <type_traits>
#include <vector>

#include "trainer/program/passes.h"

namespace gpurun {
namespace {

/// The unplaced tensors of floats that are no activations, and the outputs: eight bits of those
/// would be too few for a regression.
std::vector<TensorId> full_tensors(const Program& program) {
  std::vector<TensorId> full;
  const auto note = [&]<typename Op>(const Op& o) {
    if constexpr (requires { o.statistics; }) full.push_back(o.statistics);
    if constexpr (requires { o.shift; }) full.push_back(o.shift);
    if constexpr (requires { o.dshift; }) full.insert(full.end(), {o.dscale, o.dshift});
    if constexpr (std::is_same_v<Op, op::Loss>) full.insert(full.end(), {o.x, o.targets});
    if constexpr (std::is_same_v<Op, op::Score>) full.insert(full.end(), {o.x, o.targets});
    if constexpr (std::is_same_v<Op, op::Bins>) full.push_back(o.inputs.x);
    if constexpr (std::is_same_v<Op, op::Average>) full.insert(full.end(), {o.x, o.y});
    if constexpr (std::is_same_v<Op, op::DevianceGradient>) full.push_back(o.x);
    if constexpr (std::is_same_v<Op, op::AttendCached>) full.push_back(o.scores);
  };
  for (const Operation& operation : program.operations) std::visit(note, operation);
  return full;
}

/// The operands of an operation that must be bfloat16, once its activations are.
std::vector<TensorId> factors_of(const Program& program, const Operation& operation) {
  if (const auto* o = std::get_if<op::Matmul>(&operation)) {
    if (program[o->a].dtype != DType::bf16) return {};
    return {o->b, program[o->c].dtype == DType::bf16 ? o->bias : TensorId{}};
  }
  if (const auto* o = std::get_if<op::Convolve>(&operation)) return {o->weights, o->bias};
  if (const auto* o = std::get_if<op::ConvolveBackward>(&operation)) return {o->weights};
  return {};
}

}  // namespace

std::int64_t first_product_weight(const Program& program) {
  std::int64_t first = std::numeric_limits<std::int64_t>::max();
  const auto note = [&](TensorId id) {
    if (id) first = std::min(first, program[id].offset);
  };
  const auto visit = [&]<typename Op>(const Op& o) {
    if constexpr (requires { o.bias; }) note(o.bias);
    if constexpr (std::is_same_v<Op, op::Matmul>) note(o.b);
    if constexpr (std::is_same_v<Op, op::Convolve>) note(o.weights);
  };
  for (const Operation& operation : program.operations) std::visit(visit, operation);
  return first;
}

void use_bf16(Program& program, const Tensor& weights, const Tensor& copy, bool refresh) {
  const std::vector<TensorId> full = full_tensors(program);
  for (TensorId id{0}; id.index < std::ssize(program.tensors); ++id.index) {
    Tensor& tensor = program[id];
    const bool is_activation = tensor.dtype == DType::f32 && tensor.offset == Tensor::kUnplaced &&
                               !tensor.stays_float32 && std::ranges::count(full, id) == 0;
    if (is_activation) tensor.dtype = DType::bf16;
  }

  std::int64_t first = weights.count;
  std::int64_t end = 0;
  for (const Operation& operation : program.operations) {
    for (const TensorId id : factors_of(program, operation)) {
      if (!id || program[id].dtype == DType::bf16) continue;
      Tensor& tensor = program[id];
      const std::int64_t start = (tensor.offset - weights.offset) / bytes_of(DType::f32);
      tensor.dtype = DType::bf16;
      tensor.offset = copy.offset + start * bytes_of(DType::bf16);
      first = std::min(first, start);
      end = std::max(end, start + tensor.count);
    }
  }
  // One operation rounds them all.
  const auto part_of = [&](const Tensor& whole) {
    return program.add({.dtype = whole.dtype,
                        .count = std::max<std::int64_t>(end - first, 0),
                        .offset = whole.offset + first * bytes_of(whole.dtype)});
  };
  const op::Activate rounding{.x = part_of(weights), .y = part_of(copy)};
  if (refresh) program.operations.insert(program.operations.begin(), rounding);
}

void let_matmuls_round(Program& program) {
  for (Operation& operation : program.operations) {
    if (auto* matmul = std::get_if<op::Matmul>(&operation)) matmul->may_round = true;
  }
}

}  // namespace gpurun
