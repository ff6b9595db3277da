#include "trainer/backend/cpu/chains.h"

#include <optional>

#include "trainer/backend/cpu/convolution.h"
#include "trainer/backend/cpu/reduction.h"
#include "trainer/backend/cpu/token_gradients.h"
#include "trainer/program/operands.h"

namespace gpurun::cpu {
namespace {

using Operations = std::span<const Operation>;

/// A tensor as [rows, columns].
struct Matrix {
  TensorId values;
  Index rows = 0, columns = 0;

  bool operator==(const Matrix&) const = default;
};

/// A result may have taken the place of a tensor that the chain is still working through.
bool alike_or_apart(const Program& program, TensorId a, TensorId b) {
  return (program[a].offset == program[b].offset && program[a].count == program[b].count) ||
         !overlap(program, a, b);
}

/// The matrix whose rows the operation adds up.
std::optional<Matrix> reduced_by(const Operation& operation) {
  if (const auto* o = std::get_if<op::ColumnSum>(&operation)) return {{o->x, o->rows, o->columns}};
  if (const auto* o = std::get_if<op::Moments>(&operation)) return {{o->x, o->cells, o->channels}};
  if (const auto* o = std::get_if<op::GradientMoments>(&operation))
    return {{o->dy, o->cells, o->channels}};
  return std::nullopt;
}

/// For an operation that has a `reduced_by`.
Reduction any_reduction(const Operation& operation, const Binding& binding) {
  if (const auto* o = std::get_if<op::ColumnSum>(&operation)) return reduction_of(*o, binding);
  if (const auto* o = std::get_if<op::Moments>(&operation)) return reduction_of(*o, binding);
  return reduction_of(std::get<op::GradientMoments>(operation), binding);
}

/// The result of a convolution that can have an epilogue.
std::optional<Matrix> convolved_by(const Operation& operation, const Binding& binding) {
  const auto has_slices = [&](const auto* o) {
    return o != nullptr && layout_of(binding.program, *o, binding.threads).allows_epilogue();
  };
  if (const auto* o = std::get_if<op::Convolve>(&operation); has_slices(o))
    return {{o->y, o->window.rows * o->window.output_cells(), o->filters}};
  if (const auto* o = std::get_if<op::ConvolveBackward>(&operation); has_slices(o))
    return {{o->dx, o->window.rows * o->window.input_cells(), o->window.channels}};
  return std::nullopt;
}

/// Of a sum, a slope and a reduction, those that `rest` starts with and that feed one another.
/// That may be a reduction alone, or nothing.
Operations elementwise_chain(Operations rest, const Binding& binding) {
  const Program& program = binding.program;
  std::size_t length = 0;
  TensorId result;
  const auto* sum = rest.empty() ? nullptr : std::get_if<op::Activate>(rest.data());
  if (sum != nullptr && sum->addend) {
    result = sum->y;
    ++length;
  }
  const auto follows_sum = [&](const op::ActivateBackward& slope) {
    return slope.dy == result && alike_or_apart(program, sum->x, slope.dx) &&
           alike_or_apart(program, sum->addend, slope.dx);
  };
  const auto* slope =
      length < rest.size() ? std::get_if<op::ActivateBackward>(&rest[length]) : nullptr;
  if (slope != nullptr && (!result || follows_sum(*slope))) {
    result = slope->dx;
    ++length;
  }
  // These sums are stored once all blocks are done, so they cannot be in the way.
  const std::optional<Matrix> x = length < rest.size() ? reduced_by(rest[length]) : std::nullopt;
  const auto takes_result = [&] {
    return x->values == result && x->rows * x->columns == program[result].count &&
           x->rows >= 4 * binding.threads;
  };
  if (x && (!result || takes_result())) ++length;
  return rest.first(length);
}

/// Whether the convolution can do the chain that follows it on each slice of its result.
bool takes_as_epilogue(const Operation& convolution, Operations chain, const Binding& binding) {
  const Program& program = binding.program;
  std::optional<Matrix> result = chain.empty() ? std::nullopt : convolved_by(convolution, binding);
  if (!result) return false;
  const TensorId own = result->values;
  const std::vector<TensorId> needed = operands_of(convolution).reads;
  for (const Operation& link : chain.first(chain.size() - 1)) {
    const Operands operands = operands_of(link);
    const TensorId written = operands.writes.front();
    const auto is_overwritten = [&](TensorId id) { return overlap(program, id, written); };
    if (std::ranges::count(operands.reads, result->values) == 0 ||
        std::ranges::any_of(needed, is_overwritten) || !alike_or_apart(program, own, written)) {
      return false;
    }
    result->values = written;
  }
  return reduced_by(chain.back()) == result;
}

/// The work of all operations of an `elementwise_chain` but the last.
LeadIn lead_in_to_last(Operations chain, const Binding& binding) {
  LeadIn lead_in;
  for (const Operation& link : chain.first(chain.size() - 1)) {
    const auto* sum = std::get_if<op::Activate>(&link);
    lead_in = sum != nullptr ? lead_in_of(*sum, binding)
                             : lead_in_of(std::get<op::ActivateBackward>(link), binding, lead_in);
  }
  return lead_in;
}

/// All of an `elementwise_chain` that ends in a reduction.
Reduction whole_reduction(Operations chain, const Binding& binding) {
  Reduction reduction = any_reduction(chain.back(), binding);
  reduction.add = [add = reduction.add, columns = reduction.columns,
                   lead_in = lead_in_to_last(chain, binding)](Index begin, Index end,
                                                              double* sums) {
    for_each_led_block(lead_in, begin, end, columns,
                       [&](Index first, Index last) { add(first, last, sums); });
  };
  return reduction;
}

/// All of a chain but the convolution that it starts with.
Reduction epilogue_of(Operations chain, const Binding& binding) {
  Reduction reduction = whole_reduction(chain.subspan(1), binding);
  for (std::size_t i = 1; i < chain.size(); ++i) {
    const TensorId fed = operands_of(chain[i - 1]).writes.front();
    for (const TensorId id : operands_of(chain[i]).reads) {
      if (id != fed && binding.program[id].count == binding.program[fed].count)
        reduction.others.push_back(binding.at(id));
    }
  }
  return reduction;
}

}  // namespace

Operations chain_from(const Binding& binding, std::size_t first) {
  const Operations rest = std::span(binding.program.operations).subspan(first);
  const auto* gradient = std::get_if<op::ConvolveWeightGradient>(rest.data());
  if (gradient != nullptr && small_embedding(binding.program, *gradient) != nullptr)
    return rest.first(3);
  const Operations after = elementwise_chain(rest.subspan(1), binding);
  if (takes_as_epilogue(rest.front(), after, binding)) return rest.first(1 + after.size());
  return rest.first(std::max<std::size_t>(elementwise_chain(rest, binding).size(), 1));
}

Task chain_task(Operations chain, const Binding& binding) {
  if (const auto* gradient = std::get_if<op::ConvolveWeightGradient>(chain.data())) {
    return token_gradients_task(*gradient, std::get<op::ConvolveBackward>(chain[1]),
                                std::get<op::EmbedBackward>(chain[2]), binding);
  }
  if (const auto* convolve = std::get_if<op::Convolve>(chain.data()))
    return make_task(*convolve, binding, epilogue_of(chain, binding));
  if (const auto* backward = std::get_if<op::ConvolveBackward>(chain.data()))
    return make_task(*backward, binding, epilogue_of(chain, binding));
  if (const auto* slope = std::get_if<op::ActivateBackward>(&chain.back()))
    return make_task(*slope, binding, lead_in_to_last(chain, binding));
  return reduction_task(whole_reduction(chain, binding), binding);
}

}  // namespace gpurun::cpu
