#include <cmath>
#include <utility>

#include "trainer/model/layers/layers.h"
#include "trainer/model/layers/shapes.h"

namespace gpurun {

Affine declare_affine(Builder& builder, const LayerSpec& layer, const std::string& name,
                      std::vector<std::int64_t> shape) {
  limit_size(layer, "weights", shape);
  Parameter weights{
      .name = name + ".weight", .shape = std::move(shape), .start = Parameter::Start::uniform};
  weights.channels_last = weights.shape.size() > 2;
  const std::int64_t fan_in = weights.count() / layer.width;
  weights.bound = static_cast<float>(1 / std::sqrt(static_cast<double>(fan_in)));
  Affine affine{.weights = builder.declare(weights)};
  if (layer.bias) {
    affine.bias = builder.declare({.name = name + ".bias",
                                   .shape = {layer.width},
                                   .start = Parameter::Start::uniform,
                                   .bound = weights.bound});
  }
  return affine;
}

Value apply_affine(Builder& builder, const Affine& affine, std::int64_t units, Value x) {
  const std::int64_t cells = builder.pass().rows * x.cells();
  const std::int64_t features = x.shape.channels;
  Shape shape = x.shape;
  shape.channels = units;
  const Value y = builder.value(shape);
  builder.emit(op::Matmul{.m = cells,
                          .n = units,
                          .k = features,
                          .transpose_b = true,
                          .a = x.id,
                          .b = affine.weights.value,
                          .bias = affine.bias.value,
                          .c = y.id});

  builder.on_backward(y, [=, &builder](TensorId dy) {
    const bool accumulate = builder.pass().accumulate;
    if (affine.bias.value) {
      builder.emit(op::ColumnSum{.rows = cells,
                                 .columns = units,
                                 .accumulate = accumulate,
                                 .x = dy,
                                 .y = affine.bias.gradient});
    }
    builder.emit(op::Matmul{.m = units,
                            .n = features,
                            .k = cells,
                            .transpose_a = true,
                            .accumulate = accumulate,
                            .a = dy,
                            .b = x.id,
                            .c = affine.weights.gradient});
    if (!x.needs_gradient) return;
    const TensorId dx = builder.like(x);
    builder.emit(op::Matmul{
        .m = cells, .n = features, .k = units, .a = dy, .b = affine.weights.value, .c = dx});
    builder.add_gradient(x, dx);
  });
  return y;
}

/// [..., features] -> [..., units]
Value add_dense(Builder& builder, const LayerSpec& layer, const std::string& name, Value x) {
  if (x.shape.kind == ShapeKind::image) {
    refuse(layer, "dense takes a vector or a sequence, but its input is " + describe(x.shape),
           "put `flatten` or `global_avg_pool` before it");
  }
  limit_size(layer, "output", {x.cells(), layer.width});
  const Affine affine = declare_affine(builder, layer, name, {layer.width, x.shape.channels});
  return apply_affine(builder, affine, layer.width, x);
}

}  // namespace gpurun
