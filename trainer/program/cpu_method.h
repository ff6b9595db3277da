#pragma once

#include <algorithm>
#include <cstdint>

#include "trainer/program/program.h"

// How the CPU back end computes matmuls, convolutions and attention, and in what scratch memory. It
// is decided here, from shapes alone, so that a plan knows the memory without the back end. Fewer
// rows never need more.
namespace gpurun::cpu {

using Index = std::int64_t;

/// The floats in the widest vector, which is also a cache line.
inline constexpr Index kWidest = 16;
/// The most terms that a product adds up in registers, and the most columns that are packed at
/// once.
inline constexpr Index kDepthBlock = 256;
inline constexpr Index kColumnBlock = 128;
/// The rows of a transposed left operand that are turned at once.
inline constexpr Index kTurnedRows = 96;
/// Winograd's method makes a tile of outputs from 6x6 products: 4x4 of them for a window of 3x3,
/// and 2x2 for one of 5x5.
inline constexpr Index kTilePoints = 36;
[[nodiscard]] constexpr Index winograd_tile(Index window_size) { return 7 - window_size; }
/// It makes the weights up to four times as large. A layer with more channels than this is wide,
/// and is taken in blocks of them.
inline constexpr Index kMostWinogradChannels = 192;
inline constexpr Index kChannelBlock = 64;
/// Attention takes so many queries and keys at a time.
inline constexpr Index kQueryBlock = 64;
inline constexpr Index kKeyBlock = 96;
/// The floats of a part's sums that fit a second-level cache of 512 KiB, beside its operands.
inline constexpr Index kSumsFloats = 96 << 10;
/// A list's entries have 32 bits for an offset.
inline constexpr Index kMostListed = Index{1} << 30;

/// So many threads, or fewer if some would have no item.
[[nodiscard]] constexpr int at_most(int threads, Index items) {
  return static_cast<int>(std::clamp<Index>(items, 1, threads));
}

[[nodiscard]] constexpr Index whole_vectors(Index floats) { return round_up(floats, kWidest); }
/// So many doubles in whole cache lines, which no two threads then share.
[[nodiscard]] constexpr Index whole_lines(Index doubles) { return round_up(doubles, kWidest / 2); }

enum class Method {
  direct,
  library,   ///< oneDNN, for a large matmul.
  winograd,  ///< For 3x3 and 5x5 at stride 1, with a quarter or a third of the multiplications.
  wide_winograd,  ///< The same in blocks, with a `slice` of tiles that all parts share.
  sparse,         ///< For a gradient that `has_sparse_gradient`, and for a table's one-hot inputs.
  by_terms,       ///< For a matmul's weight gradient: each part adds up its own rows of the batch.
  lookup,         ///< For a convolution of a `small_embedding`, and its gradients.
};

/// An operation's method, its division into parts, and its scratch memory in floats.
struct Layout {
  Method method = Method::direct;
  Index slice = 1;   ///< The rows, or Winograd's tiles, that a part works on at a time.
  int groups = 1;    ///< Ranges of rows. In a weight gradient each has its own sums.
  int splits = 1;    ///< Ranges of filters, or a matmul's columns, within a group.
  Index shared = 0;  ///< For all parts: the packed weights.
  Index input = 0, work = 0, sums = 0;  ///< For each part.
  Index slice_sums = 0;  ///< For all slices of a convolution: the sums of its epilogue.

  [[nodiscard]] int parts() const { return groups * splits; }
  /// Only a method in which one part finishes a whole slice of the result has room for one.
  [[nodiscard]] bool allows_epilogue() const { return slice_sums > 0; }
  [[nodiscard]] Index bytes() const {
    return (shared + parts() * (input + work + sums) + slice_sums) * bytes_of(DType::f32);
  }
};

[[nodiscard]] Layout layout_of(const Program& program, const op::Matmul& o, int threads);
[[nodiscard]] Layout layout_of(const Program& program, const op::Convolve& o, int threads);
[[nodiscard]] Layout layout_of(const Program& program, const op::ConvolveBackward& o, int threads);
[[nodiscard]] Layout layout_of(const Program& program, const op::ConvolveWeightGradient& o,
                               int threads);
[[nodiscard]] Layout layout_of(const Program& program, const op::Attend& o, int threads);
[[nodiscard]] Layout layout_of(const Program& program, const op::AttendBackward& o, int threads);

/// Whether the terms of its left operand lie a multiple of 1 KiB apart. They then evict each other
/// from the cache, unless they are turned into rows first.
[[nodiscard]] bool evicts_itself(const op::Matmul& o);
/// Whether it is large enough to gain from skipping the zeros of its left operand.
[[nodiscard]] bool may_skip_zeros(const op::Matmul& o);

/// The most rows, columns and terms of a matmul that are rounded to bfloat16 at once.
inline constexpr Index kRoundedRows = 512;
inline constexpr Index kRoundedColumns = 256;
inline constexpr Index kRoundedTerms = 768;
/// Whether it `may_round`, and is large enough to gain from it. Its layout then also has room for
/// such blocks: of `a` in `input`, and of `b` in `work`.
[[nodiscard]] bool rounds_operands(const op::Matmul& o);

/// Whether a max pool's gradient, which is mostly zeros and which only a convolution reads, is left
/// as the pool's own `dy` and `choice`. Their copies take the memory of `dx`.
[[nodiscard]] bool has_sparse_gradient(const Program& program, const op::PoolBackward& unpool);

/// The pool whose sparse gradient is `dx`; or null.
[[nodiscard]] const op::PoolBackward* sparse_pool_of(const Program& program, TensorId dx);

/// The embedding whose result the convolution takes, if it has so few tokens that to multiply each
/// with each tap once is much less work than the convolution; or null.
[[nodiscard]] const op::Embed* small_embedding(const Program& program, const op::Convolve& o);
/// The same, if the gradients of the convolution's input and of the embedding come next. All three
/// are then found by way of the gradient of those products, and the input's is never stored.
[[nodiscard]] const op::Embed* small_embedding(const Program& program,
                                               const op::ConvolveWeightGradient& o);

/// Whether two placed tensors share memory. An absent one shares none.
[[nodiscard]] bool overlap(const Program& program, TensorId first, TensorId second);

/// The pool that is done within the convolution whose result is `y`, on each slice while it is in
/// the cache; or null. If there is one, `y` is not written.
[[nodiscard]] const op::Pool* fused_pool(const Program& program, TensorId y);

/// The length of an axis with its zeros.
[[nodiscard]] constexpr Index padded(const WindowAxis& slide) {
  return slide.pad + slide.input + slide.pad_after();
}

/// The distance between Winograd's matrices, or attention's lines, of `floats` each. It is an odd
/// number of cache lines, so that their like elements do not compete for one place in the cache.
[[nodiscard]] constexpr Index point_stride(Index floats) { return whole_vectors(floats) | kWidest; }

/// The filters in a block of a wide layer: half as many, where threads would otherwise have none.
[[nodiscard]] constexpr Index filter_block(Index filters, int threads) {
  return filters >= threads * kChannelBlock ? kChannelBlock : kChannelBlock / 2;
}

/// Into how many pieces the work on each such block is divided, so that all threads have about as
/// much. The last block also takes a rest of less than a vector.
[[nodiscard]] constexpr Index block_pieces(Index filters, int threads) {
  const Index blocks = (filters - kWidest) / filter_block(filters, threads) + 1;
  const bool even = blocks % threads == 0 || threads % blocks == 0;
  return divide_up(Index{even ? 1 : 2} * threads, blocks);
}

/// Room for the points of a block of a wide layer's channels, in so many tiles or filters.
[[nodiscard]] constexpr Index block_floats(Index rows) {
  return kTilePoints * point_stride(rows * (kChannelBlock + kWidest));
}

/// The filters of each of `splits` ranges, but the last.
[[nodiscard]] constexpr Index split_width(Index filters, int splits) {
  return whole_vectors(divide_up(filters, splits));
}

}  // namespace gpurun::cpu
