#pragma once

#include <numbers>

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/graph/lowering.h"
#include "trainer/graph/onnx_lowering.h"

namespace gpurun::graph {

/// A function of each value by itself.
struct Activate {
  static constexpr std::string_view kName = "activation";
  Value x;
  Activation function = Activation::relu;

  [[nodiscard]] Uses uses() const { return {{x}}; }
  [[nodiscard]] Shape shape() const { return x.shape; }

  TensorId forward(Lowering& to) const {
    const TensorId y = to.tensor(x.shape);
    to.emit(op::Activate{.activation = function, .x = to[x], .y = y});
    return y;
  }

  /// The output serves where it can, since the next operation keeps it anyway.
  void backward(Lowering& to, TensorId dy) const {
    const TensorId dx = to.tensor(x.shape);
    const TensorId saved = op::slope_is_of_output(function) ? to.result() : to[x];
    to.emit(op::ActivateBackward{function, dy, saved, dx});
    to.add_gradient(x, dx);
  }

  std::string to_onnx(OnnxLowering& to) const {
    switch (function) {
      case Activation::relu:
        return to->node("Relu", {to[x]});
      case Activation::leaky_relu:
        return to->node("LeakyRelu", {to[x]}, {{"alpha", math::kLeakySlope}});
      case Activation::gelu: {
        const std::string z = to->node("Div", {to[x], to->scalar(std::numbers::sqrt2_v<float>)});
        const std::string twice = to->node("Add", {to->node("Erf", {z}), to->scalar(1.0F)});
        return to->node("Mul", {to->node("Mul", {to[x], twice}), to->scalar(0.5F)});
      }
      case Activation::gelu_tanh: {
        const std::string square = to->node("Mul", {to[x], to[x]});
        const std::string cubic = to->node("Mul", {square, to->scalar(math::kGeluCubic)});
        const std::string factor = to->node("Add", {cubic, to->scalar(math::kGeluLinear)});
        return to->node("Mul", {to[x], to->node("Sigmoid", {to->node("Mul", {to[x], factor})})});
      }
      case Activation::silu:
        return to->node("Mul", {to[x], to->node("Sigmoid", {to[x]})});
      case Activation::tanh:
        return to->node("Tanh", {to[x]});
      case Activation::sigmoid:
        return to->node("Sigmoid", {to[x]});
      case Activation::none:
        break;
    }
    return to[x];
  }
};

}  // namespace gpurun::graph
