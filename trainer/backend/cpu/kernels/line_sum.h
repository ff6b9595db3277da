#pragma once

#include "trainer/backend/cpu/kernels/product.h"

namespace gpurun::cpu {

template <typename Set, int Vectors>
void add_panel_lines(const Block& block) {
  auto sums = bias_of<Set, Vectors>(block);
  for (const Index* line = block.depth; line != block.depth + block.terms; ++line) {
#pragma GCC unroll 8
    for (int j = 0; j < Vectors; ++j) sums[j] += load<Set>(block.b + *line + j * Set::kLanes);
  }
  store_row<Set, Vectors>(block, block.c, sums);
}

template <typename Set, std::size_t... Width>
constexpr auto list_line_sums(std::index_sequence<Width...> /*widths*/) {
  return std::array{&add_panel_lines<Set, Width + 1>...};
}

template <typename Set>
void add_lines(const Product& p) {
  static constexpr auto kSums = list_line_sums<Set>(std::make_index_sequence<Set::kVectors>());
  for (Index column = 0; column < p.n; column += kPanel<Set>) {
    const auto vectors = static_cast<std::size_t>(panel_width<Set>(column, p.n) / Set::kLanes);
    kSums[vectors - 1](block_of<Set>(p, column, 0, p.k));
  }
}

}  // namespace gpurun::cpu
