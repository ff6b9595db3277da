#pragma once

#include <algorithm>

#include <memory>
#include <vector>
#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"
#include "trainer/graph/ops/input.h"
#include "trainer/graph/ops/linear.h"

namespace gpurun::graph {

/// The end of a language model: each token's scores for the one that follows it. Where a loss is
/// wanted, some tokens at a time go all the way to their gradients, so all scores are never held.
/// Those that count go first, and the others only fill up the room.
struct NextToken {
  static constexpr std::string_view kName = "next_token";
  static constexpr std::int64_t kScoresAtOnce = std::int64_t{1} << 24;
  static constexpr std::int64_t kLeastChunk = 256;
  Value x;
  ParameterRef weights;  ///< [vocabulary, channels]
  std::int64_t chunk =
      std::max(kScoresAtOnce / weights.shape[0] / 8 * 8, kLeastChunk);  ///< In tokens.
  /// A constant bias that rules out the spare rows of the weights; optional.
  ParameterRef mask;

  /// Tensor cores want lines of scores in eights, so it rounds the vocabulary up with rows of
  /// zeros.
  static Value add_to(Graph& graph, const Value& x, const ParameterRef& weights) {
    NextToken end{x, weights};
    const std::int64_t words = weights.shape[0];
    if (const std::int64_t padded = round_up(words, 8); padded > words) {
      graph.parameter(weights.index).spare = (padded - words) * weights.shape[1];
      std::vector<float> bias(words);
      bias.resize(padded, -1e30F);
      end.mask =
          graph.declare({.name = "vocabulary_mask",
                         .shape = {padded},
                         .values = std::make_shared<const std::vector<float>>(std::move(bias)),
                         .role = Parameter::Role::constant});
    }
    return graph.add(end);
  }

  [[nodiscard]] Uses uses() const { return {{x}, {weights, mask}}; }
  [[nodiscard]] Shape shape() const { return Linear{x, weights}.shape(); }

  TensorId forward(Lowering& to) const {
    const LoweringOptions& options = to.options();
    if (options.next_token_totals.count > 0) return loss(to);
    return options.cache && options.cache->only_fills ? to[x] : Linear{x, weights}.forward(to);
  }

  TensorId loss(Lowering& to) const {
    const LoweringOptions& options = to.options();
    const std::int64_t all = to.cells(x.shape);
    const std::int64_t tokens = options.counted > 0 ? std::min(options.counted, all) : all;
    const std::int64_t size = x.shape.channels;
    const std::int64_t words = (mask ? mask : weights).shape[0];
    // Each chunk passes over all of the weights' gradient, which beside tensor cores is slow.
    const std::int64_t most = options.bf16 ? 4 * chunk : chunk;
    // The chunks are of one size, and share their tensors. Those never grow with fewer tokens.
    const std::int64_t step = std::min(
        tokens, round_up(divide_up(tokens, std::max<std::int64_t>(divide_up(tokens, most), 1)), 8));
    const auto for_chunk = [&](std::int64_t width) {
      return to.tensor(Tensor{.count = std::min(tokens, most) * width});
    };
    const TensorId states = for_chunk(size);
    const TensorId dstates = for_chunk(size);
    const TensorId scores = for_chunk(words);
    const TensorId dscores = for_chunk(words);
    const TensorId order = to.tensor(Tensor{DType::i32, all});
    const TensorId targets = to.tensor(Tensor{DType::i32, all});
    to.emit(op::Partition{
        all, packed_input(to.graph()).load_tokens(to, {.part = op::LoadTokens::Part::next}), order,
        targets});
    const TensorId chosen = to.tensor(Tensor{.count = tokens * size});
    to.emit(op::CopyRows{tokens, size, {to[x], 0, size, order}, {chosen, 0, size}});
    const TensorId totals = to.tensor(options.next_token_totals);
    const TensorId table = to[weights];
    const TensorId bias = to[mask];
    const auto dtable = options.training ? to.gradient_of(weights) : Lowering::Gradient{};
    // A worker without rows has one empty chunk, which leaves zeros.
    for (std::int64_t first = 0; first < std::max<std::int64_t>(tokens, 1);
         first += std::max<std::int64_t>(step, 1)) {
      const std::int64_t count = std::min(step, tokens - first);
      to.emit(op::CopyRows{count, size, {chosen, first * size, size}, {states, 0, size}});
      to.emit(op::Matmul{.m = count,
                         .n = words,
                         .k = size,
                         .transpose_b = true,
                         .a = states,
                         .b = table,
                         .bias = bias,
                         .c = scores});
      to.emit(op::Loss{.rows = count,
                       .outputs = words,
                       .accumulate = options.accumulate || first > 0,
                       .x = scores,
                       .targets = targets,
                       .dx = dscores,
                       .step_totals = totals,
                       .first_target = first});
      if (dtable) {
        to.emit(op::Matmul{.m = words,
                           .n = size,
                           .k = count,
                           .transpose_a = true,
                           .accumulate = dtable.accumulate || first > 0,
                           .a = dscores,
                           .b = states,
                           .c = dtable.tensor});
      }
      if (!to.needs_gradient(x)) continue;
      to.emit(
          op::Matmul{.m = count, .n = size, .k = words, .a = dscores, .b = table, .c = dstates});
      to.emit(op::CopyRows{count, size, {dstates, 0, size}, {chosen, first * size, size}});
    }
    if (!to.needs_gradient(x)) return totals;
    // Each chunk has left its gradients in the place of its states.
    to.emit(op::Zero{to.saved() = to.tensor(x.shape)});
    to.emit(op::CopyRows{tokens, size, {chosen, 0, size}, {to.saved(), 0, size, order}});
    return totals;
  }

  void backward(Lowering& to, TensorId /*dy*/) const { to.add_gradient(x, to.saved()); }

  std::string to_onnx(OnnxLowering& to) const { return Linear{x, weights}.to_onnx(to); }
};

}  // namespace gpurun::graph
