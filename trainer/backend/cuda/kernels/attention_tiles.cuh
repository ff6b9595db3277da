#pragma once

#include "trainer/backend/cuda/kernels/attention_arguments.h"
#include "trainer/backend/cuda/kernels/tiles.cuh"
#include "trainer/backend/dropout_mask.h"

// The two products of attention, on tiles of 64 x 64 of which a thread has 4 x 4 neighbours. Sizes
// are data, so what lies beyond an edge is staged as zeros, and is never read from its tensor.
namespace gpurun::kernel::attention {

constexpr unsigned kTile = kAttentionTile;
constexpr unsigned kQuads = kTile / 4;
/// The columns of a head that are staged at once, of both factors of the scores.
constexpr unsigned kDepth = kTile / 2;

/// [own token][other token, or column]
using Sums = float[4][4];

__device__ __forceinline__ unsigned least(unsigned x, unsigned y) { return x < y ? x : y; }

// A thread's quad of own tokens, and of other tokens or columns. A warp is 4 by 8 threads, so that
// whole warps can rest in a small tile.
__device__ __forceinline__ unsigned down() {
  const unsigned thread = opaque(threadIdx.x);
  return thread / 64 * 4 + thread / 8 % 4;
}
__device__ __forceinline__ unsigned along() {
  const unsigned thread = opaque(threadIdx.x);
  return thread / 32 % 2 * 8 + thread % 8;
}

/// The tile of the result that a block owns.
struct Place {
  unsigned row;     ///< `rows` for the padding, which has no other tokens.
  unsigned start;   ///< The row's first token.
  unsigned length;  ///< Of the row.
  unsigned first;   ///< Within the row.
  unsigned count;   ///< Of its tokens; 0 in a gap between rows.
  unsigned head, column;
  unsigned begin, end;  ///< Of the other tokens that it sees, or that see it.
};

struct Shared {
  Panel<kTile, kTile> staged;
  Panel<kTile, kTile> weights;  ///< [other token][own token]
  Place place;                  ///< Here it takes none of a GRID K1's few registers.
};

/// The tiles that have most to do under a causal mask start first: late queries, and early keys.
__device__ __forceinline__ Place place_of(const Attention& a, unsigned heads, bool of_queries) {
  const unsigned across = a.tiles_in_a_head();
  const unsigned number = blockIdx.x / across / heads;
  const unsigned tile = of_queries ? a.tiles() - 1 - number : number;
  unsigned row = 0;
  for (unsigned beyond = a.rows + 1; row + 1 < beyond;) {
    const unsigned middle = (row + beyond) / 2;
    const bool reached = Attention::first_tile(middle, a.offsets[middle]) <= tile;
    row = reached ? middle : row;
    beyond = reached ? beyond : middle;
  }
  Place place{};
  place.row = row;
  place.start = a.offsets[row];
  place.length = a.offsets[least(row + 1, a.rows)] - place.start;
  const unsigned tokens = row < a.rows ? place.length : a.tokens - place.start;
  place.first = (tile - Attention::first_tile(row, place.start)) * kTile;
  place.count = place.first < tokens ? least(tokens - place.first, kTile) : 0;
  place.head = blockIdx.x / across % heads;
  place.column = blockIdx.x % across * kTile;
  place.begin = a.causal && !of_queries ? place.first : 0;
  place.end = least(a.causal && of_queries ? place.first + kTile : ~0U, place.length);
  return place;
}

/// Some tokens' columns.
struct Patch {
  __device__ __forceinline__ Patch(const Columns& of, unsigned token, unsigned tokens,
                                   unsigned column)
      : tensor(of.tensor),
        first(of.first + token * of.stride + column),
        stride(of.stride),
        count(tokens) {}

  /// Beyond an edge it loads the first element, because a branch would hold back the later loads.
  [[nodiscard]] __device__ __forceinline__ float at(unsigned token, unsigned column,
                                                    unsigned columns) const {
    const bool inside = token < count && column < columns;
    const float value = tensor[first + (inside ? token * stride + column : 0)];
    return inside ? value : 0.0F;
  }

  Reals tensor;
  unsigned first, stride, count;
};

/// sums += left's quad `down` times right's quad `along`, for at least `depth` lines.
__device__ __forceinline__ void add_lines(const Quad (*left)[kQuads + 1],
                                          const Quad (*right)[kQuads + 1], unsigned depth,
                                          Sums& sums) {
  const Quad* from_left = &left[0][down()];
  const Quad* from_right = &right[0][along()];
#pragma unroll 1
  for (unsigned done = 0; done < depth; done += 4) {
#pragma unroll
    for (unsigned k = 0; k < 4; ++k, from_left += kQuads + 1, from_right += kQuads + 1) {
      const Quad x = *from_left;
      const Quad y = *from_right;
#pragma unroll
      for (unsigned i = 0; i < 4; ++i) {
#pragma unroll
        for (unsigned j = 0; j < 4; ++j) sums[i][j] += x.at[i] * y.at[j];
      }
    }
  }
}

/// Stages `kDepth` columns from `done` on, as [column][token].
__device__ __forceinline__ void stage_transposed(const Patch& patch, unsigned done, unsigned size,
                                                 Quad (*panel)[kQuads + 1]) {
  const unsigned thread = opaque(threadIdx.x);
  const unsigned column = thread % kDepth;
#pragma unroll
  for (unsigned round = 0; round < kQuads * kDepth / kThreads; ++round) {
    const unsigned quad = round * (kThreads / kDepth) + thread / kDepth;
    Quad values;
#pragma unroll
    for (unsigned i = 0; i < 4; ++i) values.at[i] = patch.at(4 * quad + i, done + column, size);
    panel[column][quad] = values;
  }
}

/// sums += each own token's `size` columns times each other token's. Every thread must call it.
__device__ __forceinline__ void add_scores(const Patch& own, const Patch& other, unsigned size,
                                           Shared& shared, Sums& sums) {
#pragma unroll 1
  for (unsigned done = 0; done < size; done += kDepth) {
    __syncthreads();  // All have read what was staged before, and the weights.
    stage_transposed(own, done, size, shared.staged);
    stage_transposed(other, done, size, shared.staged + kDepth);
    __syncthreads();
    if (4 * down() < own.count && 4 * along() < other.count)
      add_lines(shared.staged, shared.staged + kDepth, least(size - done, kDepth), sums);
  }
}

/// sums += the weights times the other tokens' columns. Every thread must call it.
__device__ __forceinline__ void add_weighted(const Patch& other, unsigned columns, unsigned owned,
                                             Shared& shared, Sums& sums) {
  __syncthreads();  // All have read what was staged before.
  const unsigned thread = opaque(threadIdx.x);
  const unsigned column = thread % kTile;
  constexpr unsigned kAtOnce = 8;
  constexpr unsigned kApart = kThreads / kTile;
#pragma unroll 1
  for (unsigned token = thread / kTile; token < other.count + 3 && token < kTile;
       token += kAtOnce * kApart) {
    float values[kAtOnce];
#pragma unroll
    for (unsigned i = 0; i < kAtOnce; ++i)
      values[i] = other.at(token + i * kApart, column, columns);
#pragma unroll
    for (unsigned i = 0; i < kAtOnce; ++i)
      shared.staged[token + i * kApart][column / 4].at[column % 4] = values[i];
  }
  __syncthreads();
  if (4 * down() < owned && 4 * along() < columns)
    add_lines(shared.weights, shared.staged, other.count, sums);
}

/// The thread's four own tokens' weights for its other token `j`.
__device__ __forceinline__ Quad& weights_for(Shared& shared, unsigned j) {
  return shared.weights[4 * along() + j][down()];
}

/// Bit 4 i + j says whether dropout keeps key `key` + j for query `query` + i.
__device__ __forceinline__ unsigned kept_of(const Attention& a, const Place& place, unsigned head,
                                            unsigned query, unsigned key) {
  if (a.dropout == 0 || query >= place.length || key >= place.length) return 0xFFFFU;
  unsigned kept = 0;
#pragma unroll 1
  for (unsigned i = 0; i < 4; ++i) {
    const PhiloxWords words =
        attention_bits(a.feed->params, a.layer, place.row, head, query + i, key / 4);
    const auto bit = [&](unsigned bits) { return dropout_keeps(bits, a.dropout) ? 1U : 0U; };
    kept |= (bit(words.x) | bit(words.y) << 1U | bit(words.z) << 2U | bit(words.w) << 3U) << 4 * i;
  }
  return kept;
}

__device__ __forceinline__ void store_tile(const Attention& a, const Place& place,
                                           const Columns& result, const Sums& sums) {
  const unsigned column = place.column + 4 * along();
#pragma unroll
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned token = 4 * down() + i;
    const unsigned start = result.first + (place.start + place.first + token) * result.stride +
                           place.head * a.head_size + column;
#pragma unroll
    for (unsigned j = 0; j < 4; ++j) {
      if (token < place.count && column + j < a.head_size)
        result.tensor.store(start + j, sums[i][j]);
    }
  }
}

}  // namespace gpurun::kernel::attention
