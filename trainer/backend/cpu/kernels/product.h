#pragma once

#include "trainer/backend/cpu/kernels/packing.h"

namespace gpurun::cpu {

/// Some of a product's terms, for one panel of its columns.
struct Block {
  const Index* depth;
  Index terms;
  const float* b;
  Index b_stride;
  float* c;
  Index last_lanes;  ///< How many of the last vector's lanes are columns.
  const float* bias;
  bool relu, accumulate;
};

/// The panel that starts at `column`, with so many terms from `done` on.
template <typename Set>
[[gnu::always_inline]] inline Block block_of(const Product& p, Index column, Index done,
                                             Index terms) {
  const Index width = panel_width<Set>(column, p.n);
  const bool packed = p.b_stride == 0;
  return {.depth = p.a_depth + done,
          .terms = terms,
          .b = packed ? p.b + column * p.k + done * width : p.b + column + done * p.b_stride,
          .b_stride = packed ? width : p.b_stride,
          .c = p.c + column,
          .last_lanes = std::min(Set::kLanes, p.n - column - width + Set::kLanes),
          .bias = done == 0 && p.bias != nullptr ? p.bias + column : nullptr,
          .relu = p.relu && done + terms == p.k,
          .accumulate = p.accumulate || done > 0};
}

template <typename Set, int Vectors>
[[gnu::always_inline]] inline auto bias_of(const Block& block) {
  std::array<typename Set::Vector, Vectors> bias{};
  if (block.bias == nullptr) return bias;
#pragma GCC unroll 8
  for (int j = 0; j < Vectors; ++j) {
    const float* from = block.bias + j * Set::kLanes;
    bias[j] = j + 1 < Vectors ? load<Set>(from) : Set::load_first(from, block.last_lanes);
  }
  return bias;
}

template <typename Set, int Vectors>
[[gnu::always_inline]] inline void store_row(
    const Block& block, float* c, const std::array<typename Set::Vector, Vectors>& sums) {
#pragma GCC unroll 8
  for (int j = 0; j < Vectors; ++j, c += Set::kLanes) {
    typename Set::Vector sum = sums[j];
    if (j + 1 < Vectors || block.last_lanes == Set::kLanes) {
      if (block.accumulate) sum += load<Set>(c);
      store<Set>(c, block.relu ? rectify<Set>(sum) : sum);
    } else {
      if (block.accumulate) sum += Set::load_first(c, block.last_lanes);
      Set::store_first(c, block.relu ? rectify<Set>(sum) : sum, block.last_lanes);
    }
  }
}

template <typename Set, int Rows, int Vectors, typename Sums>
[[gnu::always_inline]] inline void store_tile(const Block& block, const std::array<float*, Rows>& c,
                                              Sums& sums) {
  if (block.accumulate || block.last_lanes != Set::kLanes) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) store_row<Set, Vectors>(block, c[i], sums[i]);
    return;
  }
  if (block.relu) {
#pragma GCC unroll 24
    for (int i = 0; i < Rows * Vectors; ++i)
      sums[i / Vectors][i % Vectors] = rectify<Set>(sums[i / Vectors][i % Vectors]);
  }
#pragma GCC unroll 24
  for (int i = 0; i < Rows * Vectors; ++i)
    store<Set>(c[i / Vectors] + i % Vectors * Set::kLanes, sums[i / Vectors][i % Vectors]);
}

template <int Rows, typename Float>
[[gnu::always_inline]] inline auto rows_at(Float* matrix, const Offsets& offsets, Index first) {
  std::array<Float*, Rows> rows;
  if (offsets.table != nullptr) {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) rows[i] = matrix + offsets.table[first + i];
  } else {
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) rows[i] = matrix + (first + i) * offsets.stride;
  }
  return rows;
}

[[gnu::always_inline]] inline void fetch(Lookahead& ahead) {
  const float* const end = std::min(ahead.end - ahead.next, ahead.lines * kWidest) + ahead.next;
  for (const float* line = std::exchange(ahead.next, end); line < end; line += kWidest)
    __builtin_prefetch(line, 0, 2);
}

/// Tiles of `Rows` rows from `begin` to `end`, whose sums never leave the registers.
template <typename Set, int Rows, int Vectors>
void multiply_tiles(const Product& p, const Block& given, Index begin, Index end) {
  using Row = std::array<typename Set::Vector, Vectors>;
  // The compiler knows that no store changes these copies.
  const Block block = given;
  const float* const all_a = p.a;
  const Offsets a_rows = p.a_rows;
  const Offsets c_rows = p.c_rows;
  const std::span<Lookahead> ahead = p.ahead;
  const Row bias = bias_of<Set, Vectors>(block);
  for (Index first = begin; first < end; first += Rows) {
    for (Lookahead& each : ahead) fetch(each);
    std::array<Row, Rows> sums;
    const std::array a = rows_at<Rows>(all_a, a_rows, first);
    const std::array c = rows_at<Rows>(block.c, c_rows, first);
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      // The results' lines may be far away, or in another core's cache.
      for (Index j = 0; j < Vectors * Set::kLanes; j += kWidest) __builtin_prefetch(c[i] + j);
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] = bias[j];
    }
    const float* b = block.b;
    const Index* depth = block.depth;
    const Index* const last = depth + block.terms;
    do {
      Row line;
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) line[j] = load<Set>(b + j * Set::kLanes);
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const float factor = a[i][*depth];
#pragma GCC unroll 4
        for (int j = 0; j < Vectors; ++j) sums[i][j] += factor * line[j];
      }
      b += block.b_stride;
    } while (++depth != last);
    store_tile<Set, Rows, Vectors>(block, c, sums);
  }
}

/// A tile of one vector needs more rows, or its sums would wait for each other.
inline constexpr int kNarrowTileRows = 8;
constexpr int most_rows(Index vectors) { return vectors == 1 ? kNarrowTileRows : kTileRows; }

/// Each shape of tile, at (vectors - 1) * kNarrowTileRows + rows - 1.
template <typename Set, int... Shape>
constexpr auto list_tiles(std::integer_sequence<int, Shape...> /*shapes*/) {
  return std::array{
      &multiply_tiles<Set,
                      std::min(Shape % kNarrowTileRows + 1, most_rows(Shape / kNarrowTileRows + 1)),
                      Shape / kNarrowTileRows + 1>...};
}

template <typename Set>
void multiply_block(const Product& p, const Block& block, Index vectors, Index begin, Index end) {
  static constexpr auto kTiles =
      list_tiles<Set>(std::make_integer_sequence<int, kNarrowTileRows * Set::kVectors>());
  const Index most = most_rows(vectors);
  while (begin < end) {
    // Few rows leave the multipliers idle, so the last two tiles share what is left.
    const Index left = end - begin;
    const Index rows = left <= most ? left : std::min(left / 2, most);
    const Index tiles = left % rows == 0 ? left / rows : std::max<Index>(left / rows - 1, 1);
    kTiles[static_cast<std::size_t>((vectors - 1) * kNarrowTileRows + rows - 1)](
        p, block, begin, begin + tiles * rows);
    begin += tiles * rows;
  }
}

/// A block of a panel stays in the first-level cache, and a band of `a` in the second.
template <typename Set>
void multiply(const Product& p) {
  // If all of `b` fits there, narrow bands write `c` nearly in order.
  constexpr Index kFirstLevel = 4096;
  const Index most = Index{p.k * p.n <= kFirstLevel ? 4 : 24} * kTileRows;
  const Index band = round_up(divide_up(p.m, divide_up(p.m, most)), kTileRows);
  const Index terms = divide_up(p.k, divide_up(p.k, kDepthBlock));
  for (Index row = 0; row < p.m; row += band) {
    for (Index done = 0; done < p.k; done += terms) {
      for (Index column = 0; column < p.n; column += kPanel<Set>) {
        multiply_block<Set>(p, block_of<Set>(p, column, done, std::min(terms, p.k - done)),
                            panel_width<Set>(column, p.n) / Set::kLanes, row,
                            std::min(row + band, p.m));
      }
    }
  }
}

}  // namespace gpurun::cpu
