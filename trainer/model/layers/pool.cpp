#include <fmt/core.h>

#include "trainer/model/layers/layers.h"
#include "trainer/model/layers/shapes.h"

namespace gpurun {

Value apply_pool(Builder& builder, op::PoolKind kind, const Window& window, Value x) {
  Shape shape = x.shape;
  shape.height = window.height.output;
  shape.width = window.width.output;
  const Value y = builder.value(shape, x.needs_gradient);
  TensorId choice;
  if (kind == op::PoolKind::max && builder.pass().training && x.needs_gradient) {
    choice = builder.tensor(builder.program()[y.id].count, DType::i32);
  }
  builder.emit(op::Pool{.kind = kind, .window = window, .x = x.id, .y = y.id, .choice = choice});

  builder.on_backward(y, [=, &builder](TensorId dy) {
    const TensorId dx = builder.like(x);
    builder.emit(
        op::PoolBackward{.kind = kind, .window = window, .dy = dy, .choice = choice, .dx = dx});
    builder.add_gradient(x, dx);
  });
  return y;
}

/// [height, width, channels] -> [height', width', channels]; a global pool gives [channels].
Value add_pool(Builder& builder, const LayerSpec& layer, const std::string& /*name*/, Value x) {
  if (x.shape.kind == ShapeKind::vector) {
    refuse(layer,
           fmt::format("{} takes a sequence or an image, but its input is {}", name_of(layer),
                       describe(x.shape)),
           "remove it, or move it after a conv1d or conv2d");
  }
  const bool max = layer.kind == LayerKind::max_pool || layer.kind == LayerKind::global_max_pool;
  const op::PoolKind kind = max ? op::PoolKind::max : op::PoolKind::average;
  if (layer.kind == LayerKind::max_pool || layer.kind == LayerKind::avg_pool) {
    return apply_pool(builder, kind, window_of(layer, builder.pass().rows, x.shape), x);
  }
  const Window whole{.rows = builder.pass().rows,
                     .channels = x.shape.channels,
                     .height = {.input = x.shape.height, .size = x.shape.height},
                     .width = {.input = x.shape.width, .size = x.shape.width}};
  Value y = apply_pool(builder, kind, whole, x);
  y.shape.kind = ShapeKind::vector;
  return y;
}

}  // namespace gpurun
