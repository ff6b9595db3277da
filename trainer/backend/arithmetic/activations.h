#pragma once

#include "common/core/model_enums.h"
#include "trainer/backend/arithmetic/elementary.h"

namespace gpurun::math {

constexpr float kLeakySlope = 0.01F;

/// GPT-2's stand-in for the normal distribution, (1 + tanh(u)) / 2, is the sigmoid of 2 u.
constexpr float kGeluLinear = 1.595769122F;
constexpr float kGeluCubic = 0.044715F * kGeluLinear;
GPURUN_HOST_DEVICE float gelu_gate(float x) {
  return sigmoid(x * (kGeluLinear + kGeluCubic * x * x));
}

GPURUN_HOST_DEVICE float activate(Activation activation, float x) {
  switch (activation) {
    case Activation::relu:
      return x < 0.0F ? 0.0F : x;  // This way round, NaN stays NaN.
    case Activation::leaky_relu:
      return x < 0.0F ? kLeakySlope * x : x;
    case Activation::gelu:
      return x * normal_cdf(x);
    case Activation::silu:
      return x * sigmoid(x);
    case Activation::tanh:
      return tanh(x);
    case Activation::sigmoid:
      return sigmoid(x);
    case Activation::gelu_tanh:
      return x * gelu_gate(x);
    case Activation::none:
      break;
  }
  return x;
}

/// dy times the slope. `saved` is the input of the gelus and silu, and the output of the others.
GPURUN_HOST_DEVICE float activate_backward(Activation activation, float dy, float saved) {
  switch (activation) {
    case Activation::relu:
      return saved > 0.0F ? dy : 0.0F;
    case Activation::leaky_relu:
      return saved > 0.0F ? dy : kLeakySlope * dy;
    case Activation::gelu:
      return dy * (normal_cdf(saved) + saved * 0.398942280F * exp(-0.5F * saved * saved));
    case Activation::silu: {
      const float s = sigmoid(saved);
      return dy * s * (1.0F + saved * (1.0F - s));
    }
    case Activation::tanh:
      return dy * (1.0F - saved * saved);
    case Activation::sigmoid:
      return dy * saved * (1.0F - saved);
    case Activation::gelu_tanh: {
      const float s = gelu_gate(saved);
      const float edge = s * (1.0F - s) * saved;  // Zero long before the square overflows.
      return dy * (s + edge * kGeluLinear + edge * saved * saved * (3 * kGeluCubic));
    }
    case Activation::none:
      break;
  }
  return dy;
}

}  // namespace gpurun::math
