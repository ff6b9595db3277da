#pragma once

#include <cmath>

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// Mixes each row's tokens, as `op::Attention` says.
struct Attention {
  static constexpr std::string_view kName = "attention";
  Value q, k, v;  ///< [tokens, heads x head size]
  std::int64_t heads = 1;
  float dropout = 0;
  unsigned stream = 0;  ///< `Graph::next_random_stream`

  [[nodiscard]] Uses uses() const { return {{q, k, v}}; }
  [[nodiscard]] Shape shape() const {
    ensure(q.shape.kind == ShapeKind::states && k.shape == q.shape && v.shape == q.shape &&
               q.shape.channels % heads == 0,
           "attention's operands fit its heads");
    return q.shape;
  }
  [[nodiscard]] std::int64_t head_size() const { return q.shape.channels / heads; }
  [[nodiscard]] float scale() const {
    return static_cast<float>(1 / std::sqrt(static_cast<double>(head_size())));
  }

  op::Attention operands(Lowering& to) const {
    const auto columns = [&](const Value& x) { return op::Columns{to[x], 0, x.shape.channels}; };
    return {.tokens = to.cells(q.shape),
            .rows = to.options().rows,
            .longest = to.longest(q.shape),
            .heads = heads,
            .key_heads = heads,
            .head_size = head_size(),
            .scale = scale(),
            .dropout = to.options().training ? dropout : 0,
            .layer = stream,
            .offsets = to.offsets(q.shape),
            .q = columns(q),
            .k = columns(k),
            .v = columns(v)};
  }

  TensorId forward(Lowering& to) const {
    const op::Attention attention = operands(to);
    if (to.needs_gradient(q) || to.needs_gradient(k) || to.needs_gradient(v)) {
      to.saved() = to.tensor(Tensor{.count = attention.tokens * heads});
    }
    const TensorId y = to.tensor(q.shape);
    to.emit(op::Attend{attention, y, to.saved()});
    return y;
  }

  void backward(Lowering& to, TensorId dy) const {
    const auto gradient = [&](const Value& x) {
      return op::Columns{to.tensor(x.shape), 0, x.shape.channels};
    };
    const op::AttendBackward o{operands(to), to.result(), to.saved(), dy,
                               gradient(q),  gradient(k), gradient(v)};
    to.emit(o);
    to.add_gradient(q, o.dq.tensor);
    to.add_gradient(k, o.dk.tensor);
    to.add_gradient(v, o.dv.tensor);
  }

  std::string to_onnx(OnnxLowering& to) const {
    const auto turned = [&](const std::string& x, const onnx::Ints& order) {
      return to->node("Transpose", {x}, {{"perm", order}});
    };
    // A 0 keeps its axis.
    const auto by_head = [&](const Value& x, const onnx::Ints& order) {
      return turned(to->node("Reshape", {to[x], to->integers({0, 0, heads, head_size()})}), order);
    };
    std::string scores = to->node("MatMul", {by_head(q, {0, 2, 1, 3}), by_head(k, {0, 2, 3, 1})});
    scores = to->node("Mul", {scores, to->scalar(scale())});
    if (q.shape.packed) scores = to->node("Add", {scores, bias_of_padding(to)});
    const std::string y =
        to->node("MatMul", {to->node("Softmax", {scores}), by_head(v, {0, 2, 1, 3})});
    return to->node("Reshape", {turned(y, {0, 2, 1, 3}), to->integers({0, 0, q.shape.channels})});
  }

  /// [N, 1, 1, length]
  static std::string bias_of_padding(OnnxLowering& to) {
    if (to.attention_bias.empty()) {
      const std::string pads = to->node("Equal", {to.padded.mask, to->scalar(std::int64_t{0})});
      const std::string bias = to->node("Where", {pads, to->scalar(-1e30F), to->scalar(0.0F)});
      to.attention_bias = to->node("Unsqueeze", {bias, to->integers({1, 2})});
    }
    return to.attention_bias;
  }
};

}  // namespace gpurun::graph
