#pragma once

#include "common/core/model_enums.h"
#include "trainer/backend/arithmetic/elementary.h"

namespace gpurun::math {

/// A regression's loss for one value, where `error` is the output less the target.
GPURUN_HOST_DEVICE float regression_loss(LossKind kind, float error) {
  const float size = abs(error);
  if (kind == LossKind::mse) return error * error;
  if (kind == LossKind::mae) return size;
  return size < 1.0F ? 0.5F * error * error : size - 0.5F;
}

GPURUN_HOST_DEVICE float regression_slope(LossKind kind, float error) {
  if (kind == LossKind::mse) return 2.0F * error;
  const float sign = (error > 0.0F ? 1.0F : 0.0F) - (error < 0.0F ? 1.0F : 0.0F);
  return kind == LossKind::huber && abs(error) < 1.0F ? error : sign;
}

}  // namespace gpurun::math
