#include "trainer/model/layers/layers.h"

namespace gpurun {
namespace {

/// Whether the slope can be had from the output, which the next layer keeps anyway.
bool saves_output(Activation activation) {
  return activation != Activation::gelu && activation != Activation::silu;
}

Value activate(Builder& builder, Activation activation, Value x, Value addend) {
  const Value y = builder.value(x.shape, x.needs_gradient || addend.needs_gradient);
  builder.emit(op::Activate{.activation = activation, .x = x.id, .addend = addend.id, .y = y.id});
  builder.on_backward(y, [=, &builder](TensorId dy) {
    TensorId dx = dy;
    if (activation != Activation::none) {
      dx = builder.like(x);
      builder.emit(op::ActivateBackward{.activation = activation,
                                        .dy = dy,
                                        .saved = saves_output(activation) ? y.id : x.id,
                                        .dx = dx});
    }
    builder.add_gradient(x, dx);
    builder.add_gradient(addend, dx);
  });
  return y;
}

}  // namespace

Value apply_activation(Builder& builder, Activation activation, Value x) {
  if (activation == Activation::none) return x;
  return activate(builder, activation, x, {.needs_gradient = false});
}

Value apply_activation(Builder& builder, Activation activation, Value x, Value addend) {
  if (saves_output(activation)) return activate(builder, activation, x, addend);
  return apply_activation(builder, activation, activate(builder, Activation::none, x, addend));
}

}  // namespace gpurun
