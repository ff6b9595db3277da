#pragma once

#include "common/core/host_device.h"

namespace gpurun {

/// 128 bits, as a counter or as random output.
struct PhiloxWords {
  unsigned x, y, z, w;
};

constexpr int kPhiloxRounds = 10;
constexpr unsigned kPhiloxFirstFactor = 0xD2511F53U, kPhiloxSecondFactor = 0xCD9E8D57U;
constexpr unsigned kPhiloxLowStep = 0x9E3779B9U, kPhiloxHighStep = 0xBB67AE85U;

/// Philox4x32-10 (Salmon et al., 2011): random bits as a pure function of a key and a counter.
GPURUN_HOST_DEVICE PhiloxWords philox(unsigned long long key, PhiloxWords counter) {
  auto key_low = static_cast<unsigned>(key);
  auto key_high = static_cast<unsigned>(key >> 32U);
#if !defined(__CUDACC__) && !defined(__clang__)
#pragma GCC unroll 10
#endif
  for (int round = 0; round < kPhiloxRounds; ++round) {
    const unsigned long long first = 1ULL * kPhiloxFirstFactor * counter.x;
    const unsigned long long second = 1ULL * kPhiloxSecondFactor * counter.z;
    counter = {
        static_cast<unsigned>(second >> 32U) ^ counter.y ^ key_low, static_cast<unsigned>(second),
        static_cast<unsigned>(first >> 32U) ^ counter.w ^ key_high, static_cast<unsigned>(first)};
    key_low += kPhiloxLowStep;
    key_high += kPhiloxHighStep;
  }
  return counter;
}

/// A float in [0, 1) from the top 24 of 32 random bits.
GPURUN_HOST_DEVICE float unit_interval(unsigned bits) {
  return static_cast<float>(static_cast<int>(bits >> 8U)) * (1.0F / 16777216.0F);
}

}  // namespace gpurun
