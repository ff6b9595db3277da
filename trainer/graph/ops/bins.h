#pragma once

#include "trainer/backend/arithmetic/ensembles.h"
#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// A table's row with a piecewise-linear encoding of its numbers, as `op::Bins` says. A learned
/// gate scales each column, and a penalty shuts the gates of those that do not help.
struct Bins {
  static constexpr std::string_view kName = "bins";
  Value x;  ///< Straight from the records, so it needs no gradient.
  std::int64_t numbers = 0;
  ParameterRef knots;  ///< [3, numbers, bins]; optional.
  ParameterRef gates;  ///< [channels]
  float penalty = 0;

  [[nodiscard]] std::int64_t bins() const { return knots ? knots.shape[2] : 0; }
  [[nodiscard]] Uses uses() const { return {{x}, {knots, gates}}; }
  [[nodiscard]] Shape shape() const {
    knots.expect({3, numbers, bins()});
    gates.expect({x.shape.channels});
    return {.channels = x.shape.channels + numbers * bins()};
  }

  op::BinnedInputs inputs(Lowering& to) const {
    return {to.options().rows, x.shape.channels, numbers, bins(), to[x], to[knots], to[gates]};
  }

  TensorId forward(Lowering& to) const {
    const TensorId y = to.tensor(shape());
    to.emit(op::Bins{inputs(to), y});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    ensure(!to.needs_gradient(x), "bins take a row as it is loaded");
    const auto [dgates, accumulate] = to.gradient_of(gates);
    to.emit(op::BinsBackward{inputs(to), penalty, accumulate, dy, dgates});
  }

  std::string to_onnx(OnnxLowering& to) const {
    const auto slice = [&](const std::string& values, std::int64_t first, std::int64_t end,
                           std::int64_t axis) {
      return to->node("Slice",
                      {values, to->integers({first}), to->integers({end}), to->integers({axis})});
    };
    const auto join = [&](const onnx::Names& parts) {
      return to->node("Concat", parts, {{"axis", std::int64_t{1}}});
    };
    if (numbers == 0) return to->node("Mul", {to[x], to[gates]});
    const std::string own = slice(to[x], 0, numbers, 1);
    const std::string share = to->node("Div", {own, to->scalar(math::kSoftBound)});
    const std::string rise = to->node("Add", {to->node("Mul", {share, share}), to->scalar(1.0F)});
    std::string plain = to->node("Div", {own, to->node("Sqrt", {rise})});
    if (numbers < x.shape.channels)
      plain = join({plain, slice(to[x], numbers, x.shape.channels, 1)});
    plain = to->node("Mul", {plain, to[gates]});
    if (!knots) return plain;

    const auto knot = [&](std::int64_t part) { return slice(to[knots], part, part + 1, 0); };
    std::string ramps = to->node("Sub", {to->node("Unsqueeze", {own, to->integers({2})}), knot(0)});
    ramps =
        to->node("Clip", {to->node("Mul", {ramps, knot(1)}), to->scalar(0.0F), to->scalar(1.0F)});
    const std::string gains =
        to->node("Unsqueeze", {slice(to[gates], 0, numbers, 0), to->integers({1})});
    ramps = to->node("Mul", {to->node("Sub", {ramps, knot(2)}), gains});
    return join({plain, to->node("Flatten", {ramps})});
  }
};

}  // namespace gpurun::graph
