#pragma once

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/ops/input.h"

namespace gpurun::graph {

/// Each packed token's position or mark, as an id to embed.
struct TokenPart {
  static constexpr std::string_view kName = "token_part";
  using Part = op::LoadTokens::Part;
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
    return packed_input(to.graph()).load_tokens(to, {.part = part, .padding_id = padding_id});
  }

  static void backward(Lowering& /*to*/, TensorId /*dy*/) {}

  std::string to_onnx(OnnxLowering& to) const {
    const auto number = [&](std::int64_t value) { return to->scalar(value); };
    if (part == Part::mark) {
      return to.padded.marks.empty() ? to->node("Mul", {to[ids], number(0)}) : to.padded.marks;
    }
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
