#pragma once

#include "trainer/backend/cpu/kernels/vectors.h"

namespace gpurun::cpu {

template <typename Set>
Term* list_terms(const float* factors, Index count, Index stride, Term* terms) {
  for (Index first = 0; first < count; first += kMaskTerms) {
    std::uint64_t mask = nonzero_mask<Set>(factors + first, std::min(kMaskTerms, count - first));
    for (; mask != 0; mask &= mask - 1) {
      const Index i = first + __builtin_ctzll(mask);
      *terms++ = {static_cast<std::uint32_t>(i * stride), factors[i]};
    }
  }
  return terms;
}

/// `Pieces` vectors from `first` on.
template <typename Set, int Pieces>
void add_weighted_pieces(const WeightedSum& sum, Index first) {
  std::array<typename Set::Vector, Pieces> totals;
  std::array<const float*, Pieces> sources;
#pragma GCC unroll 10
  for (int i = 0; i < Pieces; ++i) {
    totals[i] = typename Set::Vector{};
    sources[i] = sum.source + sum.source_pieces[first + i];
  }
  for (const Term* term = sum.begin; term != sum.end; ++term) {
#pragma GCC unroll 10
    for (int i = 0; i < Pieces; ++i)
      totals[i] += term->factor * load<Set>(sources[i] + term->offset);
  }
#pragma GCC unroll 10
  for (int i = 0; i < Pieces; ++i) {
    float* target = sum.target + sum.target_pieces[first + i];
    store<Set>(target, load<Set>(target) + totals[i]);
  }
}

template <typename Set, std::size_t... Count>
constexpr auto list_piece_loops(std::index_sequence<Count...> /*counts*/) {
  return std::array{&add_weighted_pieces<Set, Count + 1>...};
}

template <typename Set>
void add_weighted(const WeightedSum& sum) {
  constexpr Index kMost = 10;  // Each takes a register for its address too.
  static constexpr auto kLoops = list_piece_loops<Set>(std::make_index_sequence<kMost>());
  for (Index first = 0; first < sum.pieces; first += kMost) {
    kLoops[static_cast<std::size_t>(std::min(kMost, sum.pieces - first) - 1)](sum, first);
  }
}

}  // namespace gpurun::cpu
