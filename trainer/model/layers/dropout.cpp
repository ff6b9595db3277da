#include "trainer/model/layers/layers.h"

namespace gpurun {

Value add_dropout(Builder& builder, const LayerSpec& layer, const std::string& /*name*/, Value x) {
  const unsigned stream = builder.next_random_stream();
  if (!builder.pass().training || layer.rate == 0) return x;
  const Value y = builder.value(x.shape, x.needs_gradient);
  const op::Dropout forward{.rows = builder.pass().rows,
                            .width = x.cells() * x.shape.channels,
                            .rate = static_cast<float>(layer.rate),
                            .layer = stream,
                            .x = x.id,
                            .y = y.id};
  builder.emit(forward);

  // The mask is drawn again, which is cheaper than keeping it.
  builder.on_backward(y, [=, &builder](TensorId dy) {
    op::Dropout backward = forward;
    backward.x = dy;
    backward.y = builder.like(x);
    builder.emit(backward);
    builder.add_gradient(x, backward.y);
  });
  return y;
}

}  // namespace gpurun
