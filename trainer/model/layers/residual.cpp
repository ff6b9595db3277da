#include <fmt/core.h>

#include <algorithm>

#include "trainer/model/layers/layers.h"
#include "trainer/model/layers/shapes.h"

namespace gpurun {
namespace {

std::int64_t total_stride(const std::vector<LayerSpec>& layers) {
  std::int64_t stride = 1;
  for (const LayerSpec& layer : layers) {
    const std::int64_t own =
        layer.kind == LayerKind::residual ? total_stride(layer.layers) : layer.stride;
    stride = std::min(stride * own, kMostValues);
  }
  return stride;
}

}  // namespace

LayerSpec shortcut_for(const LayerSpec& block, const Shape& input, const Shape& output) {
  LayerSpec shortcut{.width = output.channels, .bias = false, .where = block.where};
  const auto mismatch = fmt::format("residual's input is {} but its layers give {}",
                                    describe(input), describe(output));
  if (input.kind != output.kind) {
    refuse(block, mismatch, "move the layer that changes the kind of data out of the block");
  }
  if (input.kind == ShapeKind::vector) return shortcut;

  shortcut.kind = input.kind == ShapeKind::image ? LayerKind::conv2d : LayerKind::conv1d;
  shortcut.window = 1;
  shortcut.stride = total_stride(block.layers);
  const Window window = window_of(shortcut, 1, input);
  if (window.height.output != output.height || window.width.output != output.width) {
    refuse(block,
           fmt::format("{}, which a shortcut of stride {} cannot match", mismatch, shortcut.stride),
           "give its convolutions `padding: same`, and shrink with their stride instead of a pool");
  }
  return shortcut;
}

/// activation(layers(x) + shortcut(x))
Value add_residual(Builder& builder, const LayerSpec& layer, const std::string& name, Value x) {
  const Value y = add_layers(builder, layer.layers, name + ".layers", x);
  if (y.shape != x.shape) {
    x = add_layer(builder, shortcut_for(layer, x.shape, y.shape), name + ".shortcut", x);
    builder.rows().back().description.insert(0, "shortcut: ");
  }
  return apply_activation(builder, layer.activation, y, x);
}

}  // namespace gpurun
