#pragma once

#include "trainer/backend/arithmetic/elementary.h"
#include "trainer/program/averaging.h"

namespace gpurun::math {

constexpr float kSoftBound = 3;
/// A prediction stays within a factor of e to this power of the target's mean. Any nearer to zero,
/// a standardised float would not tell it from a negative one.
constexpr float kMostLogarithm = 12;

GPURUN_HOST_DEVICE float clamp(float x, float least, float most) {
  return x < least ? least : (x > most ? most : x);
}

GPURUN_HOST_DEVICE float sign(float x) { return x > 0.0F ? 1.0F : (x < 0.0F ? -1.0F : 0.0F); }

/// Nearly x for small values, and never beyond `kSoftBound`.
GPURUN_HOST_DEVICE float soft_clip(float x) {
  return x / sqrt(1.0F + x * x * (1.0F / (kSoftBound * kSoftBound)));
}

/// Rises by 1 within one bin, and is flat on both sides. `level` is taken off, to centre it.
GPURUN_HOST_DEVICE float ramp(float x, float start, float slope, float level) {
  return clamp((x - start) * slope, 0.0F, 1.0F) - level;
}

/// One row's y [outputs] from x [members, outputs]. For `logarithms`, `mean` is the target's, in
/// deviations, and y is standardised like the target.
GPURUN_HOST_DEVICE void average_row(Averaging kind, unsigned members, unsigned outputs, float mean,
                                    const float* x, float* y) {
  const float share = 1.0F / static_cast<float>(members);
  for (unsigned c = 0; c < outputs; ++c) y[c] = 0;
  for (unsigned member = 0; member < members; ++member, x += outputs) {
    if (kind != Averaging::probabilities) {
      for (unsigned c = 0; c < outputs; ++c) y[c] += x[c] * share;
      continue;
    }
    float peak = x[0];
    for (unsigned c = 1; c < outputs; ++c) peak = x[c] > peak ? x[c] : peak;
    float total = 0;
    for (unsigned c = 0; c < outputs; ++c) total += exp(x[c] - peak);
    const float gain = share / total;
    for (unsigned c = 0; c < outputs; ++c) y[c] += exp(x[c] - peak) * gain;
  }
  for (unsigned c = 0; c < outputs; ++c) {
    if (kind == Averaging::probabilities) y[c] = log(y[c] + 1e-30F);
    if (kind == Averaging::logarithms)
      y[c] = mean * (exp(clamp(y[c], -kMostLogarithm, kMostLogarithm)) - 1.0F);
  }
}

/// Of Tweedie's deviance with a power of 1.5, by x, the logarithm of a prediction over the mean.
/// Like a squared error it is least at the expected value, but it weighs the errors of small
/// values more. `target` and `mean` are as in `average_row`.
GPURUN_HOST_DEVICE float deviance_slope(float x, float target, float mean) {
  const float root = exp(0.5F * clamp(x, -kMostLogarithm, kMostLogarithm));
  const float ratio = 1.0F + target / mean;
  return root - (ratio < 0.0F ? 0.0F : ratio) / root;
}

/// The average is of about the last hundred steps; at first, of the last sixth of those so far.
GPURUN_HOST_DEVICE float averaging_rate(unsigned step) {
  const float early = 6.0F / (static_cast<float>(step) + 6.0F);
  return early > 0.01F ? early : 0.01F;
}

}  // namespace gpurun::math
