#pragma once

#include "trainer/backend/cpu/kernels/vectors.h"

namespace gpurun::cpu {

template <typename Set>
constexpr Index kPanel = Set::kLanes* Set::kVectors;

/// The width of the panel that starts at column `first` of `n`.
template <typename Set>
Index panel_width(Index first, Index n) {
  return std::min(kPanel<Set>, round_up(n - first, Set::kLanes));
}

template <typename Set>
void pack(const float* b, Index stride, Index k, Index n, float* packed) {
  constexpr Index kLanes = Set::kLanes;
  const Index whole = n / kPanel<Set> * kPanel<Set>;
  const Index last_width = panel_width<Set>(whole, n);
  for (Index i = 0; i < k; ++i, b += stride) {
    for (Index first = 0; first < whole; first += kPanel<Set>) {
      float* to = packed + first * k + i * kPanel<Set>;
      for (Index j = 0; j < kPanel<Set>; j += kLanes) store<Set>(to + j, load<Set>(b + first + j));
    }
    for (Index j = whole; j < n; j += kLanes) {
      store<Set>(packed + whole * k + i * last_width + j - whole,
                 Set::load_first(b + j, std::min(kLanes, n - j)));
    }
  }
}

/// In each four lanes, takes a half of `a` and of `b` and interleaves them in runs of `Run`.
template <int Run, int Half, typename Vector, std::size_t... Lane>
[[gnu::always_inline]] inline Vector interleave(Vector a, Vector b,
                                                std::index_sequence<Lane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b,
      (Lane / 4 * 4 + std::size_t{2} * Half + (Run == 1 ? Lane % 4 / 2 : Lane % 2) +
       Lane / Run % 2 * sizeof...(Lane))...);
}

/// Turns four floats of each of a vector's worth of lines into four vectors, `width` apart.
template <typename Set>
[[gnu::always_inline]] inline void transpose_four(const float* from, Index stride, float* to,
                                                  Index width) {
  constexpr auto kEach = std::make_index_sequence<Set::kLanes>();
  const auto a = Set::load_fours(from, 4 * stride);
  const auto b = Set::load_fours(from + stride, 4 * stride);
  const auto c = Set::load_fours(from + 2 * stride, 4 * stride);
  const auto d = Set::load_fours(from + 3 * stride, 4 * stride);
  const auto ab_low = interleave<1, 0>(a, b, kEach);
  const auto ab_high = interleave<1, 1>(a, b, kEach);
  const auto cd_low = interleave<1, 0>(c, d, kEach);
  const auto cd_high = interleave<1, 1>(c, d, kEach);
  store<Set>(to, interleave<2, 0>(ab_low, cd_low, kEach));
  store<Set>(to + width, interleave<2, 1>(ab_low, cd_low, kEach));
  store<Set>(to + 2 * width, interleave<2, 0>(ab_high, cd_high, kEach));
  store<Set>(to + 3 * width, interleave<2, 1>(ab_high, cd_high, kEach));
}

template <typename Set>
void transpose(const float* from, Index stride, Index lines, Index columns, float* to,
               Index to_stride) {
  for (Index line = 0; line < lines; line += Set::kLanes, from += Set::kLanes * stride) {
    const Index lanes = std::min(Set::kLanes, lines - line);
    Index done = 0;
    for (; lanes == Set::kLanes && done + 4 <= columns; done += 4) {
      transpose_four<Set>(from + done, stride, to + done * to_stride + line, to_stride);
    }
    for (Index i = 0; i < lanes; ++i) {
      for (Index j = done; j < columns; ++j) to[j * to_stride + line + i] = from[i * stride + j];
    }
  }
}

template <typename Set>
void pack_transposed(const float* b, Index stride, Index k, Index n, float* packed) {
  for (Index first = 0; first < n; first += kPanel<Set>) {
    const Index width = panel_width<Set>(first, n);
    float* panel = packed + first * k;
    if (first + width > n) std::fill_n(panel, k * width, 0.0F);
    transpose<Set>(b + first * stride, stride, std::min(width, n - first), k, panel, width);
  }
}

}  // namespace gpurun::cpu
