#pragma once

#include "trainer/backend/cpu/kernels/product.h"

// A product that skips the zeros of its left operand, which ReLU leaves in activations and in their
// gradients. It takes a row at a time, and adds the other terms in the order of `multiply`, so the
// two give the same numbers.
namespace gpurun::cpu {

/// With one row to a tile, a panel must be this wide to keep the multipliers busy.
template <typename Set>
struct WideSet : Set {
  static constexpr int kVectors = 8;
};

/// The rows that pass `kMaskTerms` lines of a panel, which stay in the first-level cache meanwhile.
inline constexpr Index kSparseBand = 48;

/// Up to `kSparseBand` rows from `first` on.
template <typename Set, int Vectors>
void multiply_sparse_band(const Product& p, const Block& given, Index first, Index rows) {
  using Row = std::array<typename Set::Vector, Vectors>;
  const Block block = given;
  const float* const a = p.a + first * p.a_rows.stride;
  const Index a_stride = p.a_rows.stride;
  const Index c_stride = p.c_rows.stride;
  const Row bias = bias_of<Set, Vectors>(block);
  std::array<Row, kSparseBand> partial;
  std::array<std::uint64_t, kSparseBand> masks;
  for (Index done = 0; done < block.terms; done += kMaskTerms) {
    const Index terms = std::min(kMaskTerms, block.terms - done);
    const float* const b = block.b + done * Vectors * Set::kLanes;
    for (Index i = 0; i < rows; ++i) masks[i] = nonzero_mask<Set>(a + i * a_stride + done, terms);
    for (Index i = 0; i < rows; ++i) {
      const float* const factors = a + i * a_stride + done;
      const Row& start = done == 0 ? bias : partial[i];
      Row sums;
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) sums[j] = start[j];
      for (std::uint64_t mask = masks[i]; mask != 0; mask &= mask - 1) {
        const auto term = static_cast<unsigned>(__builtin_ctzll(mask));
        const float factor = factors[term];
        const float* const line = b + std::size_t{term} * Vectors * Set::kLanes;
#pragma GCC unroll 8
        for (int j = 0; j < Vectors; ++j) sums[j] += factor * load<Set>(line + j * Set::kLanes);
      }
      if (done + terms == block.terms) {
        store_row<Set, Vectors>(block, block.c + (first + i) * c_stride, sums);
        continue;
      }
#pragma GCC unroll 8
      for (int j = 0; j < Vectors; ++j) partial[i][j] = sums[j];
    }
  }
}

template <typename Set, std::size_t... Width>
constexpr auto list_sparse_bands(std::index_sequence<Width...> /*widths*/) {
  return std::array{&multiply_sparse_band<Set, Width + 1>...};
}

template <typename Set>
void multiply_sparse(const Product& p) {
  static constexpr auto kBands = list_sparse_bands<Set>(std::make_index_sequence<Set::kVectors>());
  const Index band = divide_up(p.m, divide_up(p.m, kSparseBand));
  for (Index column = 0; column < p.n; column += kPanel<Set>) {
    const Block block = block_of<Set>(p, column, 0, p.k);
    const auto multiply_band = kBands[static_cast<std::size_t>(block.b_stride / Set::kLanes - 1)];
    for (Index row = 0; row < p.m; row += band)
      multiply_band(p, block, row, std::min(band, p.m - row));
  }
}

}  // namespace gpurun::cpu
