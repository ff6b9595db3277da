#pragma once

#include "common/core/host_device.h"

// Elementary functions from +, *, / and selects alone, to a few units in the last place. The C
// library's versions do not vectorise, and old GPUs' tool chains do not have them.
namespace gpurun::math {

template <typename To, typename From>
GPURUN_HOST_DEVICE To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

GPURUN_HOST_DEVICE float abs(float x) { return __builtin_fabsf(x); }
GPURUN_HOST_DEVICE float sqrt(float x) { return __builtin_sqrtf(x); }

/// e^x for x <= 88. Results too small to be normal numbers are 0.
GPURUN_HOST_DEVICE float exp(float x) {
  // x = n ln 2 + r with |r| <= ln 2 / 2. Adding 1.5 * 2^23 rounds, and leaves n in the low bits.
  constexpr float kRounder = 12582912.0F;
  const float bounded = x < -87.0F ? -87.0F : x;
  const float shifted = bounded * 1.44269504F + kRounder;
  const float n = shifted - kRounder;
  const float r = (bounded - n * 0.693359375F) + n * 2.12194440e-4F;  // ln 2 in two parts
  float series = 1.0F / 5040;
  series = series * r + 1.0F / 720;
  series = series * r + 1.0F / 120;
  series = series * r + 1.0F / 24;
  series = series * r + 1.0F / 6;
  series = series * r + 0.5F;
  series = series * r + 1.0F;
  series = series * r + 1.0F;
  const auto power = same_bits<float>((same_bits<unsigned>(shifted) + 127U) << 23U);
  return x < -87.0F ? 0.0F : series * power;
}

/// ln x for a positive normal x. Infinity and NaN give NaN.
GPURUN_HOST_DEVICE float log(float x) {
  // x = 2^n m with m in [sqrt(1/2), sqrt(2)), and ln m = 2 atanh((m - 1) / (m + 1)).
  constexpr unsigned kRootOfHalf = 0x3F3504F3U;
  const unsigned moved = same_bits<unsigned>(x) - kRootOfHalf;
  const auto n = static_cast<float>(static_cast<int>(moved) >> 23);
  const auto m = same_bits<float>((moved & 0x007FFFFFU) + kRootOfHalf);
  const float s = (m - 1.0F) / (m + 1.0F);
  const float q = s * s;
  const float series = (((q * (1.0F / 9) + 1.0F / 7) * q + 1.0F / 5) * q + 1.0F / 3) * q + 1.0F;
  return 2.0F * s * series + n * 0.693147181F + x * 0.0F;
}

GPURUN_HOST_DEVICE float tanh(float x) {
  // Near zero, 1 - e cancels, so the series takes over.
  const float q = x * x;
  const float series =
      x + x * q * (-1.0F / 3 + q * (2.0F / 15 + q * (-17.0F / 315 + q * (62.0F / 2835))));
  const float e = exp(-2.0F * abs(x));
  const float size = (1.0F - e) / (1.0F + e);
  const float far = x < 0.0F ? -size : size;
  return q < 0.0625F ? series : far;
}

GPURUN_HOST_DEVICE float sigmoid(float x) {
  const float e = exp(-abs(x));
  return (x < 0.0F ? e : 1.0F) / (1.0F + e);
}

/// The standard normal distribution function, within 4e-7: erf by formula 7.1.26 of Abramowitz
/// and Stegun.
GPURUN_HOST_DEVICE float normal_cdf(float x) {
  const float t = 1.0F / (1.0F + 0.3275911F * 0.707106781F * abs(x));
  const float series =
      t * (0.254829592F +
           t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
  const float tail = 0.5F * series * exp(-0.5F * x * x);
  return x < 0.0F ? tail : 1.0F - tail;
}

}  // namespace gpurun::math
