#include "trainer/backend/cpu/kernels/kernels.h"

#if defined(__x86_64__)
#include <immintrin.h>

#if defined(__clang__)
#pragma clang attribute push(__attribute__((target("avx512f,fma"))), apply_to = function)
#else
#pragma GCC push_options
#pragma GCC target("avx512f,fma")
#endif

#include "trainer/backend/cpu/kernels/assemble.h"

namespace gpurun::cpu {
namespace {

struct Avx512 {
  using Vector [[gnu::vector_size(64)]] = float;
  static constexpr Index kLanes = 16;
  static constexpr int kVectors = 4;

  static __mmask16 first(Index count) { return static_cast<__mmask16>((1U << count) - 1); }
  static Vector load_first(const float* from, Index count) {
    return _mm512_maskz_loadu_ps(first(count), from);
  }
  static void store_first(float* to, Vector vector, Index count) {
    _mm512_mask_storeu_ps(to, first(count), vector);
  }
  static std::uint64_t nonzero(Vector vector) {
    return _mm512_cmp_ps_mask(vector, Vector{}, _CMP_NEQ_UQ);
  }
  static Vector load_fours(const float* from, Index stride) {
    __m512 fours = _mm512_zextps128_ps512(_mm_loadu_ps(from));
    fours = _mm512_insertf32x4(fours, _mm_loadu_ps(from + stride), 1);
    fours = _mm512_insertf32x4(fours, _mm_loadu_ps(from + 2 * stride), 2);
    return _mm512_insertf32x4(fours, _mm_loadu_ps(from + 3 * stride), 3);
  }
};

}  // namespace

const Kernels& avx512_kernels() { return kKernelsOf<Avx512>; }

}  // namespace gpurun::cpu

#if defined(__clang__)
#pragma clang attribute pop
#else
#pragma GCC pop_options
#endif
#endif
