#pragma once

#include "trainer/backend/cuda/kernels/attention_tiles.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {
namespace attention {

/// Far enough below any score that its exponential is 0, and finite, so that it cancels itself.
constexpr float kUnseen = -3e38F;

/// The maximum or sum over all threads that have the same own tokens, in a fixed order. It borrows
/// the weights, which nobody may be reading. Every thread must call it.
template <bool Maximum>
__device__ __forceinline__ Quad across_keys(Quad values, Shared& shared) {
  const auto both = [](float x, float y) { return Maximum ? (x > y ? x : y) : x + y; };
  shared.weights[along()][down()] = values;
  __syncthreads();
  values = shared.weights[0][down()];
#pragma unroll 3
  for (unsigned thread = 1; thread < kQuads; ++thread) {
    const Quad next = shared.weights[thread][down()];
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) values.at[i] = both(values.at[i], next.at[i]);
  }
  __syncthreads();
  return values;
}

/// The softmax is online: sums are kept relative to each query's highest score so far, and shrink
/// when a tile of keys brings a higher one. This is a thread's part of that, in shared memory.
struct Running {
  Quad most;
  Quad totals;    ///< Of the thread's own keys.
  unsigned kept;  ///< By dropout, in this tile.
};

/// Scales the scores of the thread's queries and keys, hides those that are not seen, and returns
/// each query's highest so far.
__device__ __forceinline__ Quad mask_scores(const Attention& a, const Place& place, unsigned first,
                                            Quad most, Sums& scores) {
  const unsigned query = place.first + 4 * down();
  const unsigned key = first + 4 * along();
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned end = a.causal ? least(query + i + 1, place.length) : place.length;
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      scores[i][j] = key + j < end ? scores[i][j] * a.scale : kUnseen;
      most.at[i] = scores[i][j] > most.at[i] ? scores[i][j] : most.at[i];
    }
  }
  return most;
}

__device__ __forceinline__ void raise_most(const Quad& most, Running& running, Sums& sums) {
  Quad totals = running.totals;
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    const float shrink = math::exp(running.most.at[i] - most.at[i]);
    totals.at[i] *= shrink;
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) sums[i][j] *= shrink;
  }
  running.most = most;
  running.totals = totals;
}

/// sums += what one tile of keys, from `first` on, gives.
__device__ __forceinline__ void add_values(const Attend& a, unsigned first, Shared& shared,
                                           Running& running, Sums& sums) {
  const Attention& shape = a.attention;
  const Place& place = shared.place;
  const unsigned size = shape.head_size;
  const auto keys = [&](const Columns& of, unsigned column) {
    return Patch(of, place.start + first, least(place.length - first, kTile),
                 place.head / a.group * size + column);
  };
  running.kept = kept_of(shape, place, place.head, place.first + 4 * down(), first + 4 * along());
  Sums scores = {};
  add_scores(Patch(a.q, place.start + place.first, place.count, place.head * size), keys(a.k, 0),
             size, shared, scores);
  const Quad most =
      across_keys<true>(mask_scores(shape, place, first, running.most, scores), shared);
  raise_most(most, running, sums);
  Quad totals = running.totals;
#pragma unroll
  for (unsigned j = 0; j < 4; ++j) {
    Quad weights;
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      const float weight = math::exp(scores[i][j] - most.at[i]);
      totals.at[i] += weight;
      weights.at[i] = (running.kept >> (4 * i + j) & 1U) != 0 ? weight : 0.0F;
    }
    weights_for(shared, j) = weights;
  }
  running.totals = totals;
  add_weighted(keys(a.v, place.column), size - place.column, place.count, shared, sums);
}

/// Where a thread is in a tile of a gradient: its first own and other token, and the queries' head.
struct Spot {
  unsigned own, other, head;
};

/// Of `values` [tokens, heads], those of the thread's queries.
__device__ __forceinline__ Quad of_queries(const AttendBackward& a, const Place& place,
                                           const Spot& spot, const float* values) {
  Quad quad;
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned query = least((a.owns_queries ? spot.own : spot.other) + i, place.length - 1);
    quad.at[i] = values[(place.start + query) * a.attention.heads + spot.head];
  }
  return quad;
}

/// Of the thread's queries' `values`, that for own token `i` and other token `j`.
__device__ __forceinline__ float for_query(const AttendBackward& a, const Quad& values, unsigned i,
                                           unsigned j) {
  // clang would choose between their addresses, and so move them to the stack.
  const float own = values.at[i];
  const float other = values.at[j];
  return a.owns_queries ? own : other;
}

/// Sets the weights to the probabilities, before dropout. They wait there, not in registers.
__device__ __forceinline__ void weigh_by_probability(const AttendBackward& a, const Place& place,
                                                     const Spot& spot, const Sums& scores,
                                                     Shared& shared) {
  const Quad log_sums = of_queries(a, place, spot, a.statistics);
#pragma unroll
  for (unsigned j = 0; j < 4; ++j) {
    Quad weights;
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      const unsigned own = spot.own + i;
      const unsigned other = spot.other + j;
      const bool ordered = a.owns_queries ? other <= own : own <= other;
      const bool seen = other < place.length && (ordered || !a.attention.causal);
      const float log_sum = for_query(a, log_sums, i, j);
      weights.at[i] = math::exp(seen ? scores[i][j] * a.attention.scale - log_sum : kUnseen);
    }
    weights_for(shared, j) = weights;
  }
}

/// Turns the weights into the gradient by q k, from the `slopes` dy v; or for dv, applies dropout.
__device__ __forceinline__ void finish_weights(const AttendBackward& a, const Place& place,
                                               const Spot& spot, unsigned kept, const Sums& slopes,
                                               Shared& shared) {
  const Quad deltas = of_queries(a, place, spot, a.deltas);
  const float gain = 1.0F / (1.0F - a.attention.dropout);
#pragma unroll
  for (unsigned j = 0; j < 4; ++j) {
    Quad weights = weights_for(shared, j);
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) {
      const unsigned bit = a.owns_queries ? 1U << (4 * i + j) : 1U << (4 * j + i);
      const float factor = (kept & bit) != 0 ? gain : 0.0F;
      const float delta = for_query(a, deltas, i, j);
      const float slope = (slopes[i][j] * factor - delta) * a.attention.scale;
      weights.at[i] *= a.own_slope.tensor ? slope : factor;
    }
    weights_for(shared, j) = weights;
  }
}

/// sums += what one tile of other tokens, from `first` on, gives through one head of the queries.
__device__ __forceinline__ void add_gradient(const AttendBackward& a, const Place& place,
                                             unsigned head, unsigned first, Shared& shared,
                                             Sums& sums) {
  const unsigned size = a.attention.head_size;
  const unsigned other_head = a.owns_queries ? head / a.group : head;
  const auto own = [&](const Columns& of) {
    return Patch(of, place.start + place.first, place.count, place.head * size);
  };
  const auto other = [&](const Columns& of, unsigned column) {
    return Patch(of, place.start + first, least(place.length - first, kTile),
                 other_head * size + column);
  };
  const auto spot = [&] { return Spot{place.first + 4 * down(), first + 4 * along(), head}; };
  Sums scores = {};
  add_scores(own(a.own), other(a.other, 0), size, shared, scores);
  weigh_by_probability(a, place, spot(), scores, shared);
  const unsigned kept =
      kept_of(a.attention, place, head, a.owns_queries ? spot().own : spot().other,
              a.owns_queries ? spot().other : spot().own);
  Sums slopes = {};
  if (a.own_slope.tensor)
    add_scores(own(a.own_slope), other(a.other_slope, 0), size, shared, slopes);
  finish_weights(a, place, spot(), kept, slopes, shared);
  add_weighted(other(a.summed, place.column), size - place.column, place.count, shared, sums);
}

}  // namespace attention

GPURUN_PACKED_KERNEL(attend, Attend, 2) {
  using namespace attention;
  __shared__ Shared shared;
  __shared__ Running all_running[kThreads];
  const Attention& shape = a.attention;
  if (threadIdx.x == 0) shared.place = place_of(shape, shape.heads, true);
  __syncthreads();
  const Place& place = shared.place;
  if (place.count == 0) return;
  Running& running = all_running[threadIdx.x];
  running = {{{kUnseen, kUnseen, kUnseen, kUnseen}}, {}, 0};
  Sums sums = {};
#pragma unroll 1
  for (unsigned first = 0; first < place.end; first += kTile)
    add_values(a, first, shared, running, sums);

  __syncthreads();  // All have read the weights.
  const Quad totals = across_keys<false>(running.totals, shared);
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    const float factor = place.end > 0 ? 1.0F / (totals.at[i] * (1.0F - shape.dropout)) : 0.0F;
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) sums[i][j] *= factor;
    const unsigned token = 4 * down() + i;
    if (a.statistics == nullptr || place.column + along() > 0 || token >= place.count) continue;
    a.statistics[(place.start + place.first + token) * shape.heads + place.head] =
        place.end > 0 ? running.most.at[i] + math::log(totals.at[i]) : 0.0F;
  }
  store_tile(shape, place, a.y, sums);
}

GPURUN_KERNEL(attention_deltas, AttentionDeltas) {
  for_each_row(a.queries, a.head_size, a.lanes, [&](unsigned query, unsigned lane, unsigned width) {
    const unsigned start = query * a.head_size;
    float sum = 0;
    for (unsigned c = lane; c < width; c += a.lanes) sum += a.dy[start + c] * a.y[start + c];
    sum = combine(sum, a.lanes, 1, [](float x, float y) { return x + y; });
    if (lane == 0 && width > 0) a.deltas[query] = sum;
  });
}

/// Each gradient computes the probabilities anew. In return one block adds up all that goes into an
/// element, so there are no atomics.
GPURUN_PACKED_KERNEL(attend_backward, AttendBackward, 2) {
  using namespace attention;
  __shared__ Shared shared;
  const Attention& shape = a.attention;
  const unsigned served = a.owns_queries ? 1 : a.group;
  if (threadIdx.x == 0) shared.place = place_of(shape, shape.heads / served, a.owns_queries);
  __syncthreads();
  const Place& place = shared.place;
  if (place.count == 0) return;
  Sums sums = {};
#pragma unroll 1
  for (unsigned head = place.head * served; head < (place.head + 1) * served; ++head) {
#pragma unroll 1
    for (unsigned first = place.begin; first < place.end; first += kTile)
      add_gradient(a, place, head, first, shared, sums);
  }
  store_tile(shape, place, a.result, sums);
}

}  // namespace gpurun::kernel
