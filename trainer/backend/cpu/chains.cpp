#include "trainer/backend/cpu/chains.h"

#include "trainer/backend/cpu/token_gradients.h"

namespace gpurun::cpu {
namespace {

/// A result may have taken the place of a tensor that the chain is still working through.
bool alike_or_apart(const Tensor& a, const Tensor& b) {
  return (a.offset == b.offset && a.count == b.count) || a.offset >= b.offset + b.bytes() ||
         b.offset >= a.offset + a.bytes();
}

/// Whether `next` adds up the columns of `x`, with rows for every thread.
bool sums_columns_of(const Operation& next, TensorId x, const Binding& binding) {
  const auto suits = [&](TensorId of, Index rows, Index columns) {
    return of == x && rows * columns == binding.program[x].count && rows >= 4 * binding.threads;
  };
  if (const auto* sum = std::get_if<op::ColumnSum>(&next))
    return suits(sum->x, sum->rows, sum->columns);
  const auto* moments = std::get_if<op::GradientMoments>(&next);
  return moments != nullptr && suits(moments->dy, moments->cells, moments->channels);
}

}  // namespace

std::span<const Operation> chain_from(const Binding& binding, std::size_t first) {
  const Program& program = binding.program;
  const std::span rest = std::span(program.operations).subspan(first);
  const auto* gradient = std::get_if<op::ConvolveWeightGradient>(rest.data());
  if (gradient != nullptr && small_embedding(program, *gradient) != nullptr) return rest.first(3);
  std::size_t length = 0;
  TensorId result;
  const auto* sum = std::get_if<op::Activate>(rest.data());
  if (sum != nullptr && sum->addend) {
    result = sum->y;
    ++length;
  }
  const auto follows_sum = [&](const op::ActivateBackward& slope) {
    return slope.dy == result && alike_or_apart(program[sum->x], program[slope.dx]) &&
           alike_or_apart(program[sum->addend], program[slope.dx]);
  };
  const auto* slope =
      length < rest.size() ? std::get_if<op::ActivateBackward>(&rest[length]) : nullptr;
  if (slope != nullptr && (!result || follows_sum(*slope))) {
    result = slope->dx;
    ++length;
  }
  // These sums are stored once all blocks are done, so they cannot be in the way.
  if (result && length < rest.size() && sums_columns_of(rest[length], result, binding)) ++length;
  return rest.first(std::max<std::size_t>(length, 1));
}

Task chain_task(std::span<const Operation> chain, const Binding& binding) {
  if (const auto* gradient = std::get_if<op::ConvolveWeightGradient>(chain.data())) {
    return token_gradients_task(*gradient, std::get<op::ConvolveBackward>(chain[1]),
                                std::get<op::EmbedBackward>(chain[2]), binding);
  }
  LeadIn lead_in;
  for (const Operation& link : chain.first(chain.size() - 1)) {
    const auto* sum = std::get_if<op::Activate>(&link);
    lead_in = sum != nullptr ? lead_in_of(*sum, binding)
                             : lead_in_of(std::get<op::ActivateBackward>(link), binding, lead_in);
  }
  const Operation& last = chain.back();
  if (const auto* slope = std::get_if<op::ActivateBackward>(&last))
    return make_task(*slope, binding, lead_in);
  if (const auto* sum = std::get_if<op::ColumnSum>(&last)) return make_task(*sum, binding, lead_in);
  return make_task(std::get<op::GradientMoments>(last), binding, lead_in);
}

}  // namespace gpurun::cpu
