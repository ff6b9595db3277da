#include "trainer/model/forward.h"

#include <fmt/core.h>

#include "trainer/model/layers/layers.h"
#include "trainer/model/layers/shapes.h"

namespace gpurun {

Forward add_forward(Builder& builder, const Network& network, const Augmentation& augmentation) {
  const std::int64_t rows = builder.pass().rows;
  const Value x = builder.value(network.input, false);
  const DType target_type = network.task == Task::classification ? DType::i32 : DType::f32;
  const TensorId targets = builder.pass().training || builder.pass().scores
                               ? builder.tensor(rows * network.format.targets, target_type)
                               : TensorId{};
  builder.emit(
      op::LoadBatch{.format = network.format,
                    .rows = rows,
                    .x = x.id,
                    .targets = targets,
                    .augmentation = builder.pass().training ? augmentation : Augmentation{}});

  const Value features = add_layers(builder, network.hidden, "layers", x);
  if (features.shape.kind != ShapeKind::vector) {
    refuse(network.output,
           fmt::format("the output layer takes a vector, but its input is {}",
                       describe(features.shape)),
           features.shape.kind == ShapeKind::tokens
               ? "start the layers with `embedding: 32` and `global_avg_pool`"
               : "put `flatten`, `global_avg_pool` or `global_max_pool` before the output");
  }
  return {.outputs = add_layer(builder, network.output, "output", features), .targets = targets};
}

}  // namespace gpurun
