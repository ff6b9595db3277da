#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/ops/input.h"

namespace gpurun::graph {

/// Each packed token's position, its mark or just 0, as an id to embed.
struct TokenPart {
  static constexpr std::string_view kName = "token_part";
  /// A pair's second text has the mark, which is its tokens' type.
  enum class Part { position, mark, zero };
  Value ids;
  Part part = Part::position;
  std::int64_t vocabulary = 0;
  std::int64_t padding_id = -1;  ///< As in `op::LoadTokens`.

  [[nodiscard]] Uses uses() const { return {{ids}}; }
  [[nodiscard]] Shape shape() const {
    Shape y = ids.shape;
    y.vocabulary = vocabulary;
    return y;
  }

  TensorId forward(Lowering& to) const {
    if (part == Part::zero) {
      const TensorId y = to.tensor(shape());
      to.emit(op::Zero{y});
      return y;
    }
    using Loaded = op::LoadTokens::Part;
    const Loaded loaded = part == Part::mark ? Loaded::mark : Loaded::position;
    return packed_input(to.graph()).load_tokens(to, {.part = loaded, .padding_id = padding_id});
  }

  static void backward(Lowering& /*to*/, TensorId /*dy*/) {}

  std::string to_onnx(OnnxLowering& to) const {
    const auto number = [&](std::int64_t value) { return to->scalar(value); };
    if (part == Part::mark && !to.padded.marks.empty()) return to.padded.marks;
    if (part != Part::position) return to->node("Mul", {to[ids], number(0)});
    std::string counted = to.padded.mask;
    if (padding_id >= 0) {
      const std::string pads = to->node("Equal", {to[ids], number(padding_id)});
      counted = to->node("Where", {pads, number(0), counted});
    }
    const std::string count = to->node("CumSum", {counted, number(1)});
    if (padding_id < 0) return to->node("Sub", {count, number(1)});
    return to->node("Add", {to->node("Mul", {count, counted}), number(padding_id)});
  }
};

}  // namespace gpurun::graph
