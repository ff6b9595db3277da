#pragma once

#include <cmath>

#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/shared_start.h"

namespace gpurun::graph {

/// Mixes each row's tokens, as `op::Attention` says.
struct Attention {
  static constexpr std::string_view kName = "attention";
  /// [tokens, heads x head size]. Keys and values may have fewer heads. If all three are one value,
  /// they lie side by side in it.
  Value q, k, v;
  std::int64_t heads = 1;
  float dropout = 0;
  unsigned stream = 0;  ///< `Graph::next_random_stream`
  bool causal = false;

  [[nodiscard]] Uses uses() const { return {{q, k, v}}; }
  [[nodiscard]] Shape shape() const {
    Shape y = q.shape;
    y.channels = heads * head_size();
    ensure(q.shape.kind == ShapeKind::states && k.shape == v.shape && y.channels % key_width() == 0,
           "attention's operands fit its heads");
    return y;
  }
  [[nodiscard]] bool fused() const { return q.index == k.index; }
  [[nodiscard]] std::int64_t head_size() const {
    return q.shape.channels / heads / (fused() ? 3 : 1);
  }
  [[nodiscard]] std::int64_t key_width() const { return k.shape.channels / (fused() ? 3 : 1); }
  /// Of the queries (0), keys (1) or values (2), in a tensor of their value's shape.
  [[nodiscard]] op::Columns columns(TensorId tensor, int part) const {
    return {tensor, fused() ? part * key_width() : 0, (part == 0 ? q : k).shape.channels};
  }
  [[nodiscard]] float scale() const {
    return static_cast<float>(1 / std::sqrt(static_cast<double>(head_size())));
  }

  op::Attention operands(Lowering& to) const {
    const SharedStart start(to);
    const TensorId queries = start.expand(to[q], q.shape);
    const TensorId keys = fused() ? queries : start.expand(to[k], k.shape);
    const TensorId values = fused() ? queries : start.expand(to[v], v.shape);
    return {.tokens = q.shape.packed ? to.options().tokens : to.cells(q.shape),
            .rows = to.options().rows,
            .longest = to.longest(q.shape),
            .heads = heads,
            .key_heads = key_width() / head_size(),
            .head_size = head_size(),
            .scale = scale(),
            .causal = causal,
            .dropout = to.options().training ? dropout : 0,
            .layer = stream,
            .offsets = to.offsets(q.shape),
            .q = columns(queries, 0),
            .k = columns(keys, 1),
            .v = columns(values, 2)};
  }

  TensorId forward(Lowering& to) const {
    const op::Attention attention = operands(to);
    if (to.needs_gradient(q) || to.needs_gradient(k) || to.needs_gradient(v)) {
      to.saved() = to.tensor(Tensor{.count = attention.tokens * heads});
    }
    const SharedStart start(to);
    const TensorId y = start.whole_tensor(shape());
    if (const auto& cache = to.options().cache) {
      to.emit(op::AttendCached{attention, cache->room, to.cache(2 * cache->room * key_width()),
                               to.tensor(Tensor{.count = attention.tokens * heads * cache->room}),
                               y});
    } else {
      to.emit(op::Attend{attention, y, to.saved()});
    }
    return start.contract(y, shape());
  }

  void backward(Lowering& to, TensorId dy) const {
    const SharedStart start(to);
    const TensorId dq = start.whole_tensor(q.shape);
    const TensorId dk = fused() ? dq : start.whole_tensor(k.shape);
    const TensorId dv = fused() ? dq : start.whole_tensor(v.shape);
    to.emit(op::AttendBackward{operands(to), start.expand(to.result(), shape()), to.saved(),
                               start.contract_backward(dy, shape()), columns(dq, 0), columns(dk, 1),
                               columns(dv, 2)});
    to.add_gradient(q, start.expand_backward(dq, q.shape));
    if (fused()) return;
    to.add_gradient(k, start.expand_backward(dk, k.shape));
    to.add_gradient(v, start.expand_backward(dv, v.shape));
  }

  std::string to_onnx(OnnxLowering& to) const {
    ensure(!causal && k.shape == q.shape, "a language model is not exported to ONNX");
    const auto turned = [&](const std::string& x, const onnx::Ints& order) {
      return to->node("Transpose", {x}, {{"perm", order}});
    };
    // A 0 keeps its axis.
    const auto by_head = [&](int part, const onnx::Ints& order) {
      std::string x = to[uses().values[part]];
      if (fused()) {
        x = to->node("Slice", {x, to->integers({part * key_width()}),
                               to->integers({(part + 1) * key_width()}), to->integers({2})});
      }
      return turned(to->node("Reshape", {x, to->integers({0, 0, heads, head_size()})}), order);
    };
    std::string scores = to->node("MatMul", {by_head(0, {0, 2, 1, 3}), by_head(1, {0, 2, 3, 1})});
    scores = to->node("Mul", {scores, to->scalar(scale())});
    if (q.shape.packed) scores = to->node("Add", {scores, bias_of_padding(to)});
    const std::string y =
        to->node("MatMul", {to->node("Softmax", {scores}), by_head(2, {0, 2, 1, 3})});
    return to->node("Reshape", {turned(y, {0, 2, 1, 3}), to->integers({0, 0, shape().channels})});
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
