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

/// `Pieces` vectors from `first` on. If they are `Neighbours`, one address serves for all.
template <typename Set, bool Neighbours, int Pieces>
void add_weighted_pieces(const WeightedSum& sum, Index first) {
  const auto place = [first](const Index* pieces, int i) {
    return Neighbours ? pieces[first] + i * Set::kLanes : pieces[first + i];
  };
  std::array<typename Set::Vector, Pieces> totals;
  std::array<const float*, Pieces> sources;
#pragma GCC unroll 14
  for (int i = 0; i < Pieces; ++i) {
    totals[i] = typename Set::Vector{};
    sources[i] = sum.source + place(sum.source_pieces, i);
  }
  for (const Term* term = sum.begin; term != sum.end; ++term) {
    const float* const line = sources[0] + term->offset;
#pragma GCC unroll 14
    for (int i = 0; i < Pieces; ++i) {
      const float* const from = Neighbours ? line + i * Set::kLanes : sources[i] + term->offset;
      totals[i] += term->factor * load<Set>(from);
    }
  }
#pragma GCC unroll 14
  for (int i = 0; i < Pieces; ++i) {
    float* target = sum.target + place(sum.target_pieces, i);
    store<Set>(target, load<Set>(target) + totals[i]);
  }
}

/// So many pieces from `first` on, in even parts that fit the registers.
template <typename Set, bool Neighbours, std::size_t... Count>
void add_weighted_parts(const WeightedSum& sum, Index first, Index count,
                        std::index_sequence<Count...> /*counts*/) {
  static constexpr std::array kLoops = {&add_weighted_pieces<Set, Neighbours, Count + 1>...};
  constexpr Index kMost = sizeof...(Count);
  while (count > 0) {
    const Index part = count <= kMost ? count : std::min(kMost, count / 2);
    kLoops[static_cast<std::size_t>(part - 1)](sum, first);
    first += part;
    count -= part;
  }
}

template <typename Set>
void add_weighted(const WeightedSum& sum) {
  // In short runs the multipliers would wait for their own results.
  constexpr Index kLeastRun = 6;
  if (sum.run < std::min(kLeastRun, sum.pieces)) {
    // Each piece takes a register for its address too.
    return add_weighted_parts<Set, false>(sum, 0, sum.pieces, std::make_index_sequence<10>());
  }
  for (Index first = 0; first < sum.pieces; first += sum.run)
    add_weighted_parts<Set, true>(sum, first, sum.run, std::make_index_sequence<14>());
}

}  // namespace gpurun::cpu
