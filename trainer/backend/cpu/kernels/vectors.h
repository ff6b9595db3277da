#pragma once

#include "trainer/backend/cpu/kernels/kernels.h"

// Kernels are templates over a `Set`, which describes an instruction set as `PlainSet` does.
namespace gpurun::cpu {

/// Vectors of any width in plain C++, which the compiler maps to what the processor has.
template <int Lanes, int Vectors>
struct PlainSet {
  using Vector [[gnu::vector_size(Lanes * sizeof(float))]] = float;
  static constexpr Index kLanes = Lanes;
  /// The width of a product's tile. Six rows of it, one more and a factor must fit the registers.
  static constexpr int kVectors = Vectors;

  /// The other lanes are zero, and their memory is not touched.
  static Vector load_first(const float* from, Index count) {
    Vector vector{};
    std::memcpy(&vector, from, static_cast<std::size_t>(count) * sizeof(float));
    return vector;
  }
  static void store_first(float* to, Vector vector, Index count) {
    std::memcpy(to, &vector, static_cast<std::size_t>(count) * sizeof(float));
  }
  /// A bit for each lane that is not zero.
  static std::uint64_t nonzero(Vector vector) {
    std::array<float, Lanes> floats;
    store_first(floats.data(), vector, Lanes);
    std::uint64_t bits = 0;
    for (int i = 0; i < Lanes; ++i) bits |= std::uint64_t{floats[i] != 0} << i;
    return bits;
  }
  /// Four floats from each of several places, `stride` apart.
  static Vector load_fours(const float* from, Index stride) {
    std::array<float, Lanes> floats;
    for (Index i = 0; i < Lanes / 4; ++i) std::copy_n(from + i * stride, 4, floats.data() + 4 * i);
    return load_first(floats.data(), Lanes);
  }
};

template <typename Set>
[[gnu::always_inline]] inline auto load(const float* from) {
  typename Set::Vector vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

template <typename Set>
[[gnu::always_inline]] inline void store(float* to, typename Set::Vector vector) {
  // Unlike a copy of bytes, this tells the compiler that nothing but floats can change.
  using Unaligned [[gnu::vector_size(sizeof(vector)), gnu::aligned(alignof(float))]] = float;
  *reinterpret_cast<Unaligned*>(to) = vector;
}

inline constexpr Index kMaskTerms = 64;

/// A bit for each of up to `kMaskTerms` floats that is not zero.
template <typename Set>
[[gnu::always_inline]] inline std::uint64_t nonzero_mask(const float* a, Index count) {
  std::uint64_t mask = 0;
  if (count == kMaskTerms) {
#pragma GCC unroll 16
    for (Index i = 0; i < kMaskTerms; i += Set::kLanes) mask |= Set::nonzero(load<Set>(a + i)) << i;
    return mask;
  }
  for (Index i = 0; i < count; i += Set::kLanes)
    mask |= Set::nonzero(Set::load_first(a + i, std::min(Set::kLanes, count - i))) << i;
  return mask;
}

/// This way round, NaN stays NaN.
template <typename Set>
[[gnu::always_inline]] inline auto rectify(typename Set::Vector vector) {
  const typename Set::Vector zero{};
  return vector < zero ? zero : vector;
}

}  // namespace gpurun::cpu
