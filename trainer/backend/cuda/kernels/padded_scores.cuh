#pragma once

#include "trainer/backend/cuda/kernels/attention_arguments.h"
#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"
#include "trainer/backend/dropout_mask.h"

// The softmax and dropout between attention's batched matmuls. A thread takes the four keys that
// one draw serves.
namespace gpurun::kernel {

/// One line of `PaddedScores`.
struct PaddedQuery {
  __device__ __forceinline__ PaddedQuery(const PaddedScores& block, unsigned line)
      : row(block.first_row + line / block.length / block.attention.heads),
        head(line / block.length % block.attention.heads),
        place(line % block.length) {
    const Attention& a = block.attention;
    const unsigned start = a.offsets[row];
    const unsigned length = a.offsets[row + 1] - start;
    if (place < length) seen = a.causal ? place + 1 : length;
    packed = (start + place) * a.heads + head;
  }

  /// What dropout multiplies the probabilities of a group of keys by.
  [[nodiscard]] __device__ __forceinline__ Pack<4> gains(const Attention& a, unsigned group) const {
    if (a.dropout == 0) return filled<4>(1);
    const PhiloxWords words = attention_bits(a.feed->params, a.layer, row, head, place, group);
    const unsigned bits[] = {words.x, words.y, words.z, words.w};
    const float gain = 1.0F / (1.0F - a.dropout);
    return pack_of<4>([&](unsigned k) { return dropout_keeps(bits[k], a.dropout) ? gain : 0.0F; });
  }

  /// e^(scale score - offset) for the keys of a group that it sees, and else 0.
  [[nodiscard]] __device__ __forceinline__ Pack<4> powers(Pack<4> scores, unsigned group,
                                                          float scale, float offset) const {
    return pack_of<4>([&](unsigned k) {
      return 4 * group + k < seen ? math::exp(scores.at[k] * scale - offset) : 0.0F;
    });
  }

  unsigned row, head, place;
  unsigned seen = 0;    ///< Its keys; none for the padding.
  unsigned packed = 0;  ///< Its index in [tokens, heads].
};

GPURUN_KERNEL(weigh_scores, WeighScores) {
  const PaddedScores& block = a.block;
  const Attention& shape = block.attention;
  const unsigned lines = block.rows * shape.heads * block.length;
  for_each_row(lines, block.length / 4, a.lanes,
               [&](unsigned line, unsigned lane, unsigned groups) {
                 const PaddedQuery query(block, line);
                 const unsigned seen_groups = groups > 0 ? (query.seen + 3) / 4 : 0;
                 const auto scores = [&](unsigned group) {
                   return load<4>(block.scores, line * groups + group);
                 };
                 const auto larger = [](float x, float y) { return x > y ? x : y; };
                 float most = -3e38F;
                 for (unsigned group = lane; group < seen_groups; group += a.lanes) {
                   const Pack<4> four = scores(group);
#pragma unroll
                   for (unsigned k = 0; k < 4; ++k) {
                     if (4 * group + k < query.seen) most = larger(four.at[k] * shape.scale, most);
                   }
                 }
                 most = combine(most, a.lanes, 1, larger);
                 float sum = 0;
                 for (unsigned group = lane; group < seen_groups; group += a.lanes)
                   sum += total(query.powers(scores(group), group, shape.scale, most));
                 sum = combine(sum, a.lanes, 1, [](float x, float y) { return x + y; });
                 const Pack<4> share = filled<4>(1.0F / sum);
                 for (unsigned group = lane; group < groups; group += a.lanes) {
                   Pack<4> weights{};
                   if (group < seen_groups)
                     weights = query.powers(scores(group), group, shape.scale, most) * share *
                               query.gains(shape, group);
                   store(block.weights, line * groups + group, weights);
                 }
                 if (a.statistics != nullptr && lane == 0 && seen_groups > 0)
                   a.statistics[query.packed] = most + math::log(sum);
               });
  if (a.statistics == nullptr || block.first_row > 0) return;
  const unsigned used = shape.offsets[shape.rows] * shape.heads;
  for_each(shape.tokens * shape.heads - used, [&](unsigned i) { a.statistics[used + i] = 0; });
}

GPURUN_KERNEL(weigh_scores_backward, WeighScoresBackward) {
  const PaddedScores& block = a.block;
  const Attention& shape = block.attention;
  const unsigned groups = block.length / 4;
  for_each(block.rows * shape.heads * block.length * groups, [&](unsigned i) {
    const PaddedQuery query(block, i / groups);
    const unsigned group = i % groups;
    Pack<4> weights{};
    Pack<4> gradients{};
    if (4 * group < query.seen) {
      const Pack<4> scores = load<4>(block.scores, i);
      const Pack<4> slopes = load<4>(a.slopes, i);
      const Pack<4> delta = filled<4>(a.deltas[query.packed]);
      const Pack<4> probabilities =
          query.powers(scores, group, shape.scale, a.statistics[query.packed]);
      const Pack<4> gains = query.gains(shape, group);
      weights = probabilities * gains;
      gradients = probabilities * (slopes * gains - delta) * filled<4>(shape.scale);
    }
    store(block.weights, i, weights);
    store(a.gradients, i, gradients);
  });
}

}  // namespace gpurun::kernel
