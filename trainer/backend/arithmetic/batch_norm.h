#pragma once

#include "common/core/host_device.h"
#include "trainer/program/norm_constants.h"

namespace gpurun::math {

GPURUN_HOST_DEVICE float inverse_deviation(double variance, double epsilon) {
  return static_cast<float>(1.0 / __builtin_sqrt(variance + epsilon));
}

/// One channel's part of the `sums` of `op::Moments`.
struct ChannelSums {
  double values, squares, cells;
};

/// `sums` is null in evaluation.
GPURUN_HOST_DEVICE ChannelSums sums_of(long long channel, long long channels, const double* sums) {
  if (sums == nullptr) return {0, 0, 0};
  return {sums[channel], sums[channels + channel], sums[2 * channels]};
}

/// One channel of `op::Statistics`.
GPURUN_HOST_DEVICE void channel_statistics(long long channel, long long channels, ChannelSums sums,
                                           float* running_mean, float* running_variance,
                                           float* statistics, double epsilon) {
  double mean = running_mean[channel];
  double variance = running_variance[channel];
  const double cells = sums.cells;
  if (cells > 0) {
    const double old_mean = mean;
    const double old_variance = variance;
    mean = sums.values / cells;
    variance = sums.squares / cells - mean * mean;
    variance = variance < 0 ? 0 : variance;
    running_mean[channel] =
        static_cast<float>(old_mean + op::kBatchNormMomentum * (mean - old_mean));
    if (cells > 1) {
      const double unbiased = variance * cells / (cells - 1);
      running_variance[channel] =
          static_cast<float>(old_variance + op::kBatchNormMomentum * (unbiased - old_variance));
    }
  }
  statistics[channel] = static_cast<float>(mean);
  statistics[channels + channel] = inverse_deviation(variance, epsilon);
}

}  // namespace gpurun::math
