#include "trainer/model/layers/layers.h"
#include "trainer/model/layers/shapes.h"

namespace gpurun {
namespace {

Value checked_input(const LayerSpec& layer, Value x) {
  if (layer.kind == LayerKind::conv2d) {
    if (x.shape.kind == ShapeKind::image) return x;
    refuse(layer, "conv2d takes an image, but its input is " + describe(x.shape),
           x.shape.kind == ShapeKind::sequence
               ? "use conv1d"
               : "use dense or conv1d, or move it before the layer that flattens the image");
  }
  if (x.shape.kind == ShapeKind::image) {
    refuse(layer, "conv1d takes a sequence, but its input is " + describe(x.shape), "use conv2d");
  }
  if (x.shape.kind == ShapeKind::vector) {
    x.shape = {.kind = ShapeKind::sequence, .width = x.shape.channels, .channels = 1};
  }
  return x;
}

}  // namespace

/// [height, width, channels] -> [height', width', filters]
Value add_convolution(Builder& builder, const LayerSpec& layer, const std::string& name, Value x) {
  x = checked_input(layer, x);
  const Window window = window_of(layer, builder.pass().rows, x.shape);
  const std::int64_t filters = layer.width;
  limit_size(layer, "output", {window.height.output, window.width.output, filters});
  std::vector<std::int64_t> shape = {filters, window.channels, layer.window};
  if (layer.kind == LayerKind::conv2d) shape.push_back(layer.window);
  const Affine affine = declare_affine(builder, layer, name, shape);

  // A kernel of one cell is a matmul over the cells that the stride picks.
  if (window.taps() == 1) {
    if (layer.stride > 1 || window.width.pad > 0) {
      limit_size(layer, "input", {window.height.output, window.width.output, window.channels});
      x = apply_pool(builder, op::PoolKind::average, window, x);
    }
    return apply_affine(builder, affine, filters, x);
  }

  const Value y = builder.value({.kind = x.shape.kind,
                                 .height = window.height.output,
                                 .width = window.width.output,
                                 .channels = filters});
  builder.emit(op::Convolve{.window = window,
                            .filters = filters,
                            .x = x.id,
                            .weights = affine.weights.value,
                            .bias = affine.bias.value,
                            .y = y.id});

  builder.on_backward(y, [=, &builder](TensorId dy) {
    const bool accumulate = builder.pass().accumulate;
    if (affine.bias.value) {
      builder.emit(op::ColumnSum{.rows = window.rows * window.output_cells(),
                                 .columns = filters,
                                 .accumulate = accumulate,
                                 .x = dy,
                                 .y = affine.bias.gradient});
    }
    builder.emit(op::ConvolveWeightGradient{.window = window,
                                            .filters = filters,
                                            .accumulate = accumulate,
                                            .x = x.id,
                                            .dy = dy,
                                            .dweights = affine.weights.gradient});
    if (!x.needs_gradient) return;
    const TensorId dx = builder.like(x);
    builder.emit(op::ConvolveBackward{
        .window = window, .filters = filters, .dy = dy, .weights = affine.weights.value, .dx = dx});
    builder.add_gradient(x, dx);
  });
  return y;
}

}  // namespace gpurun
