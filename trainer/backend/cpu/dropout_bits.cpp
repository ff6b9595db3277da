#include "trainer/backend/cpu/dropout_bits.h"

#include <cstring>

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/dropout_mask.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace gpurun::cpu {
namespace {

#if defined(__x86_64__)
// NOLINTBEGIN(portability-simd-intrinsics): compilers do not find the widening multiplication, and
// their code takes three times as long.

/// Four counters, with each word in the lower half of a 64-bit lane.
struct PhiloxLanes {
  __m256i x, y, z, w;
};

[[gnu::target("avx2")]] __m256i in_all_lanes(unsigned word) {
  return _mm256_set1_epi32(static_cast<int>(word));
}

/// The lanes are in the order that `store_lanes` undoes.
[[gnu::target("avx2")]] PhiloxLanes four_from(PhiloxWords first) {
  return {in_all_lanes(first.x) + _mm256_setr_epi64x(0, 2, 1, 3), in_all_lanes(first.y),
          in_all_lanes(first.z), in_all_lanes(first.w)};
}

[[gnu::target("avx2")]] PhiloxLanes philox_round(const PhiloxLanes& c, unsigned key_low,
                                                 unsigned key_high) {
  const __m256i first = _mm256_mul_epu32(c.x, in_all_lanes(kPhiloxFirstFactor));
  const __m256i second = _mm256_mul_epu32(c.z, in_all_lanes(kPhiloxSecondFactor));
  return {_mm256_srli_epi64(second, 32) ^ c.y ^ in_all_lanes(key_low), second,
          _mm256_srli_epi64(first, 32) ^ c.w ^ in_all_lanes(key_high), first};
}

[[gnu::target("avx2")]] void store_lanes(const PhiloxLanes& c, unsigned* to) {
  constexpr int kUpperHalves = 0xAA;
  const __m256i xy = _mm256_blend_epi32(c.x, _mm256_slli_epi64(c.y, 32), kUpperHalves);
  const __m256i zw = _mm256_blend_epi32(c.z, _mm256_slli_epi64(c.w, 32), kUpperHalves);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm256_unpacklo_epi64(xy, zw));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to + 8), _mm256_unpackhi_epi64(xy, zw));
}

/// Two sets of lanes at a time, since a round waits for the one before.
[[gnu::target("avx2"), gnu::flatten]] void philox_with_avx2(unsigned long long key,
                                                            PhiloxWords counter,
                                                            std::span<unsigned> bits) {
  for (; !bits.empty(); bits = bits.subspan(kDropoutBlock), counter.x += 8) {
    PhiloxLanes one = four_from(counter);
    PhiloxLanes other = four_from({counter.x + 4, counter.y, counter.z, counter.w});
    auto key_low = static_cast<unsigned>(key);
    auto key_high = static_cast<unsigned>(key >> 32U);
    for (int round = 0; round < kPhiloxRounds; ++round) {
      one = philox_round(one, key_low, key_high);
      other = philox_round(other, key_low, key_high);
      key_low += kPhiloxLowStep;
      key_high += kPhiloxHighStep;
    }
    store_lanes(one, bits.data());
    store_lanes(other, bits.data() + kDropoutBlock / 2);
  }
}
// NOLINTEND(portability-simd-intrinsics)
#endif

}  // namespace

void draw_dropout_bits(const StepParams& params, unsigned layer, unsigned row, unsigned first_group,
                       std::span<unsigned> bits) {
  PhiloxWords counter = dropout_counter(params, layer, row, first_group);
#if defined(__x86_64__)
  if (instruction_set() != InstructionSet::baseline) {
    philox_with_avx2(params.seed, counter, bits);
    return;
  }
#endif
  for (; !bits.empty(); bits = bits.subspan(4), ++counter.x) {
    const PhiloxWords words = philox(params.seed, counter);
    std::memcpy(bits.data(), &words, sizeof words);
  }
}

}  // namespace gpurun::cpu
