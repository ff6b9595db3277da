#pragma once

#include "trainer/backend/arithmetic/elementary.h"

// bfloat16 is the upper half of a float32.
namespace gpurun::math {

/// To the nearest, with ties to even. NaN stays NaN.
GPURUN_HOST_DEVICE unsigned short to_bfloat16(float x) {
  const auto bits = same_bits<unsigned>(x);
  const unsigned rounded = (bits + 0x7FFFU + (bits >> 16U & 1U)) >> 16U;
  return static_cast<unsigned short>((bits & 0x7FFFFFFFU) > 0x7F800000U ? 0x7FFFU : rounded);
}

GPURUN_HOST_DEVICE float from_bfloat16(unsigned short bits) {
  return same_bits<float>(static_cast<unsigned>(bits) << 16U);
}

}  // namespace gpurun::math
