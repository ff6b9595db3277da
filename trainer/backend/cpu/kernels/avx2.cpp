#include "trainer/backend/cpu/kernels/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx2,fma")
#endif

#include "trainer/backend/cpu/kernels/assemble.h"

namespace gpurun::cpu {
namespace {

struct Avx2 {
  using Vector [[gnu::vector_size(32)]] = float;
  static constexpr Index kLanes = 8;
  static constexpr int kVectors = 2;

  static __m256i first(Index count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  static Vector load_first(const float* from, Index count) {
    return _mm256_maskload_ps(from, first(count));
  }
  /// In pieces, since a masked store takes AMD's processors as long as a dozen others.
  static void store_first(float* to, Vector vector, Index count) {
    if (count == kLanes) {
      _mm256_storeu_ps(to, vector);
      return;
    }
    __m128 rest = _mm256_castps256_ps128(vector);
    if ((count & 4) != 0) {
      _mm_storeu_ps(to, rest);
      rest = _mm256_extractf128_ps(vector, 1);
      to += 4;
    }
    if ((count & 2) != 0) {
      _mm_storeu_si64(to, _mm_castps_si128(rest));
      rest = _mm_movehl_ps(rest, rest);
      to += 2;
    }
    if ((count & 1) != 0) _mm_store_ss(to, rest);
  }
  static std::uint64_t nonzero(Vector vector) {
    return static_cast<unsigned>(_mm256_movemask_ps(_mm256_cmp_ps(vector, Vector{}, _CMP_NEQ_UQ)));
  }
  static Vector load_fours(const float* from, Index stride) {
    return _mm256_loadu2_m128(from + stride, from);
  }
};

}  // namespace

const Kernels& avx2_kernels() { return kKernelsOf<Avx2>; }

}  // namespace gpurun::cpu

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
