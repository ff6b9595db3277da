#include "trainer/model/layers/layers.h"

namespace gpurun {

/// [cells, channels] -> [channels x cells], channels first, as PyTorch has them.
Value add_flatten(Builder& builder, const LayerSpec& /*layer*/, const std::string& /*name*/,
                  Value x) {
  const std::int64_t rows = builder.pass().rows;
  const std::int64_t cells = x.cells();
  const std::int64_t channels = x.shape.channels;
  x.shape = {.kind = ShapeKind::vector, .channels = cells * channels};
  if (cells == 1 || channels == 1) return x;

  const Value y = builder.value(x.shape, x.needs_gradient);
  builder.emit(
      op::Transpose{.rows = rows, .lines = cells, .columns = channels, .x = x.id, .y = y.id});
  builder.on_backward(y, [=, &builder](TensorId dy) {
    const TensorId dx = builder.like(x);
    builder.emit(
        op::Transpose{.rows = rows, .lines = channels, .columns = cells, .x = dy, .y = dx});
    builder.add_gradient(x, dx);
  });
  return y;
}

}  // namespace gpurun
