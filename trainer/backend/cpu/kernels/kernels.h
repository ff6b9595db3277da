#pragma once

// The kernels' own headers are compiled for one instruction set each. Whatever they use of others
// is included here first, so that it stays code that every processor can run.
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <tuple>
#include <utility>

#include "trainer/program/cpu_method.h"

namespace gpurun::cpu {

/// The rows of a product's usual tile.
inline constexpr int kTileRows = 6;

/// Where the rows of a matrix start, in floats: by a table, or else evenly spaced.
struct Offsets {
  const Index* table = nullptr;
  Index stride = 0;
};

/// Memory that later work needs. A product fetches a little of it with each tile, since to fetch
/// much at once would stall the multipliers as long as to wait for it.
struct Lookahead {
  const float* next = nullptr;
  const float* end = nullptr;
  Index lines = 0;  ///< Of the cache, for each tile.
};

[[nodiscard]] inline Lookahead lookahead(const float* begin, const float* end, Index tiles) {
  return {begin, end, divide_up(end - begin, std::max<Index>(tiles, 1) * kWidest)};
}

/// c [m, n] = a [m, k] b [k, n] + bias [n]; then ReLU, if asked. Element (i, j) of `a` lies at
/// a_rows[i] + a_depth[j], which describes a matrix, its transpose and an image's windows alike.
/// With `accumulate`, the rows of `c` may overlap.
struct Product {
  Index m = 0, n = 0, k = 0;
  const float* a = nullptr;
  Offsets a_rows;
  const Index* a_depth = nullptr;
  const float* b = nullptr;
  Index b_stride = 0;  ///< Between rows of whole vectors; or 0, if `b` is packed.
  float* c = nullptr;
  Offsets c_rows;
  const float* bias = nullptr;
  bool relu = false, accumulate = false;
  std::span<Lookahead> ahead;
};

/// A factor, and where in a source the vectors start that it multiplies.
struct Term {
  std::uint32_t offset;
  float factor;
};

/// For each of `pieces` vectors p: target[target_pieces[p]] += the sum over the terms of
/// factor * source[offset + source_pieces[p]].
struct WeightedSum {
  const Term* begin = nullptr;
  const Term* end = nullptr;
  Index pieces = 0;
  Index run = pieces;  ///< So many at a time are neighbours, in both the source and the target.
  const float* source = nullptr;
  const Index* source_pieces = nullptr;
  float* target = nullptr;
  const Index* target_pieces = nullptr;
};

struct CellRange {
  Index begin;
  Index end;
  Index padding = 0;  ///< The cells of a window before `begin`.
};

/// The input cells in the window of `output`.
[[nodiscard]] inline CellRange covered_by(const WindowAxis& slide, Index output) {
  const Index start = output * slide.stride - slide.pad;
  return {std::max<Index>(start, 0), std::min(start + slide.size, slide.input),
          std::max<Index>(-start, 0)};
}

/// A square's cells, line by line, each with at least `kWidest` channels.
template <typename Float, std::size_t Side>
using Square = std::array<Float*, Side * Side>;

/// Winograd's 36 points of some channels, `stride` floats apart.
struct Points {
  float* first = nullptr;
  Index stride = 0;
  Index channels = 0;
};

/// Winograd's transforms for windows of `Size` x `Size`.
template <std::size_t Size>
struct WinogradKernels {
  static constexpr std::size_t kTile = winograd_tile(Size);

  void (*spread_input)(const Square<const float, 6>& cells, const Points& points);
  void (*spread_gradient)(const Square<const float, kTile>& cells, const Points& points);
  void (*spread_weights)(const Square<const float, Size>& taps, const Points& points);
  /// `bias` is optional.
  void (*gather_output)(const Points& points, const float* bias, bool relu,
                        const Square<float, kTile>& cells);
  void (*gather_weights)(const Points& points, const Square<float, Size>& taps);
};

/// A way to multiply, and to pack the right operand for it.
struct ProductKernels {
  Index panel;  ///< A packed matrix is a run of panels [k, panel]; the last may be narrower.

  /// Packs b [k, n], whose rows are `stride` apart, into at most k whole_vectors(n) floats.
  void (*pack)(const float* b, Index stride, Index k, Index n, float* packed);
  /// The same for a `b` that is stored as [n, k].
  void (*pack_transposed)(const float* b, Index stride, Index k, Index n, float* packed);
  void (*multiply)(const Product& product);
};

/// About how many tiles a product with a result of [m, n] has.
[[nodiscard]] inline Index tiles_in(const ProductKernels& kernels, Index m, Index n) {
  return divide_up(m, kTileRows) * divide_up(n, kernels.panel);
}

/// The inner loops that keep their sums in registers, for one instruction set.
struct Kernels {
  Index lanes;

  /// to [columns, lines] from [lines, columns]; each has a stride between its rows.
  void (*transpose)(const float* from, Index stride, Index lines, Index columns, float* to,
                    Index to_stride);
  ProductKernels dense;
  /// Skips the zeros of `a`. It takes a packed `b`, evenly spaced rows whose terms are neighbours,
  /// and at most `kDepthBlock` of those.
  ProductKernels sparse;
  /// Gives each of `count` factors that is not zero a term, whose offset is its index times
  /// `stride`. Returns the end of the terms.
  Term* (*list_terms)(const float* factors, Index count, Index stride, Term* terms);
  void (*add_weighted)(const WeightedSum& sum);
  /// A product of one row without an `a`: it adds up the lines that start at b + a_depth[j].
  void (*add_lines)(const Product& product);
  /// Of a pool's lines of outputs, counted through all rows, those from `begin` to `end`.
  void (*max_pool)(const Window& window, Index begin, Index end, const float* x, float* y,
                   std::int32_t* choice);
  std::tuple<WinogradKernels<3>, WinogradKernels<5>> winograd;
};

[[nodiscard]] const Kernels& baseline_kernels();
#if defined(__x86_64__)
[[nodiscard]] const Kernels& avx2_kernels();
[[nodiscard]] const Kernels& avx512_kernels();
#endif

}  // namespace gpurun::cpu
