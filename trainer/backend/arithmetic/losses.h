#pragma once

#include "common/core/model_enums.h"
#include "trainer/backend/arithmetic/elementary.h"

// The losses that hold each output against a target of its own.
namespace gpurun::math {

GPURUN_HOST_DEVICE float output_loss(LossKind kind, float output, float target) {
  if (kind == LossKind::binary_cross_entropy) {
    return output * ((output > 0.0F ? 1.0F : 0.0F) - target) + log(1.0F + exp(-abs(output)));
  }
  const float error = output - target;
  const float size = abs(error);
  if (kind == LossKind::mse) return error * error;
  if (kind == LossKind::mae) return size;
  return size < 1.0F ? 0.5F * error * error : size - 0.5F;
}

GPURUN_HOST_DEVICE float output_slope(LossKind kind, float output, float target) {
  if (kind == LossKind::binary_cross_entropy) return sigmoid(output) - target;
  const float error = output - target;
  if (kind == LossKind::mse) return 2.0F * error;
  const float sign = (error > 0.0F ? 1.0F : 0.0F) - (error < 0.0F ? 1.0F : 0.0F);
  return kind == LossKind::huber && abs(error) < 1.0F ? error : sign;
}

}  // namespace gpurun::math
