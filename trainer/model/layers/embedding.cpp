#include "trainer/model/layers/layers.h"
#include "trainer/model/layers/shapes.h"

namespace gpurun {

/// [length] of token ids -> [length, size]
Value add_embedding(Builder& builder, const LayerSpec& layer, const std::string& name, Value x) {
  if (x.shape.kind != ShapeKind::tokens) {
    refuse(layer, "embedding takes tokens, but its input is " + describe(x.shape),
           "use dense here; an embedding is the first layer for `data.text` or an array of ids");
  }
  const std::int64_t tokens = builder.pass().rows * x.cells();
  const std::int64_t vocabulary = x.shape.vocabulary;
  const std::int64_t size = layer.width;
  limit_size(layer, "weights", {vocabulary, size});
  limit_size(layer, "output", {x.cells(), size});
  const Weight table = builder.declare(
      {.name = name + ".weight", .shape = {vocabulary, size}, .start = Parameter::Start::normal});
  const Value y =
      builder.value({.kind = ShapeKind::sequence, .width = x.cells(), .channels = size});
  builder.emit(op::Embed{.tokens = tokens,
                         .vocabulary = vocabulary,
                         .size = size,
                         .ids = x.id,
                         .table = table.value,
                         .y = y.id});

  builder.on_backward(y, [=, &builder](TensorId dy) {
    builder.emit(op::EmbedBackward{.tokens = tokens,
                                   .vocabulary = vocabulary,
                                   .size = size,
                                   .accumulate = builder.pass().accumulate,
                                   .ids = x.id,
                                   .dy = dy,
                                   .dtable = table.gradient});
  });
  return y;
}

}  // namespace gpurun
