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

template <typename Set, int Vectors>
[[gnu::always_inline]] inline void store_row(
    const Block& block, float* c, const std::array<typename Set::Vector, Vectors>& sums) {
#pragma GCC unroll 4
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

/// `Rows` rows from `first` on, whose sums never leave the registers.
template <typename Set, int Rows, int Vectors>
void multiply_tile(const Product& p, const Block& block, Index first) {
  using Row = std::array<typename Set::Vector, Vectors>;
  Row bias{};
  if (block.bias != nullptr) {
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) {
      const float* from = block.bias + j * Set::kLanes;
      bias[j] = j + 1 < Vectors ? load<Set>(from) : Set::load_first(from, block.last_lanes);
    }
  }
  std::array<Row, Rows> sums;
  std::array<const float*, Rows> a;
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i) {
    a[i] = p.a + p.a_rows[first + i];
    // The results' lines may be far away, or in another core's cache.
    const float* c = block.c + p.c_rows[first + i];
    for (Index j = 0; j < Vectors * Set::kLanes; j += kWidest) __builtin_prefetch(c + j);
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) sums[i][j] = bias[j];
  }
  const float* b = block.b;
  const Index* depth = block.depth;
  const Index* const end = depth + block.terms;
  do {
    Row line;
#pragma GCC unroll 4
    for (int j = 0; j < Vectors; ++j) line[j] = load<Set>(b + j * Set::kLanes);
#pragma GCC unroll 6
    for (int i = 0; i < Rows; ++i) {
      const float factor = a[i][*depth];
#pragma GCC unroll 4
      for (int j = 0; j < Vectors; ++j) sums[i][j] += factor * line[j];
    }
    b += block.b_stride;
  } while (++depth != end);
  // The compiler knows that no store changes these copies.
  const Block finish = block;
  const Offsets c_rows = p.c_rows;
#pragma GCC unroll 6
  for (int i = 0; i < Rows; ++i) {
    store_row<Set, Vectors>(finish, finish.c + c_rows[first + i], sums[i]);
  }
}

inline constexpr int kTileRows = 6;

/// Each shape of tile, at (vectors - 1) * kTileRows + rows - 1.
template <typename Set, std::size_t... Shape>
constexpr auto list_tiles(std::index_sequence<Shape...> /*shapes*/) {
  return std::array{&multiply_tile<Set, Shape % kTileRows + 1, Shape / kTileRows + 1>...};
}

template <typename Set>
void multiply_block(const Product& p, const Block& block, Index vectors, Index begin, Index end) {
  static constexpr auto kTiles =
      list_tiles<Set>(std::make_index_sequence<std::size_t{kTileRows} * Set::kVectors>());
  while (begin < end) {
    // Few rows leave the multipliers idle, so the last two tiles share what is left.
    const Index left = end - begin;
    const Index rows = left <= kTileRows ? left : std::min<Index>(left / 2, kTileRows);
    kTiles[static_cast<std::size_t>((vectors - 1) * kTileRows + rows - 1)](p, block, begin);
    begin += rows;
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
        const Index width = panel_width<Set>(column, p.n);
        const bool packed = p.b_stride == 0;
        const Block block{
            .depth = p.a_depth + done,
            .terms = std::min(terms, p.k - done),
            .b = packed ? p.b + column * p.k + done * width : p.b + column + done * p.b_stride,
            .b_stride = packed ? width : p.b_stride,
            .c = p.c + column,
            .last_lanes = std::min(Set::kLanes, p.n - column - width + Set::kLanes),
            .bias = done == 0 && p.bias != nullptr ? p.bias + column : nullptr,
            .relu = p.relu && done + terms >= p.k,
            .accumulate = p.accumulate || done > 0};
        multiply_block<Set>(p, block, width / Set::kLanes, row, std::min(row + band, p.m));
      }
    }
  }
}

}  // namespace gpurun::cpu
