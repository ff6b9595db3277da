#include "trainer/layers/default_layers.h"

#include <algorithm>

namespace gpurun {
namespace {

LayerSpec relu_dense(std::int64_t units) {
  return {.width = units, .activation = Activation::relu};
}

LayerSpec relu_convolution(const char* kind, std::int64_t filters, std::int64_t kernel) {
  return {.kind = kind,
          .width = filters,
          .window = kernel,
          .padding = {.same = true},
          .activation = Activation::relu};
}

LayerSpec halve() { return {.kind = "max_pool", .window = 2, .stride = 2}; }

LayerSpec dropout_of(double rate) { return {.kind = "dropout", .rate = rate}; }

std::vector<LayerSpec> for_sequence(std::int64_t length) {
  std::vector<LayerSpec> layers = {relu_convolution("conv1d", 64, 5)};
  if (length >= 8) layers.push_back(halve());
  layers.insert(layers.end(),
                {relu_convolution("conv1d", 128, 3), {.kind = "global_max_pool"}, relu_dense(128)});
  return layers;
}

/// Halves the image, with more filters each time, until few cells are left.
std::vector<LayerSpec> for_image(std::int64_t height, std::int64_t width) {
  constexpr std::int64_t kFewCells = 64;
  std::vector<LayerSpec> layers;
  for (std::int64_t filters = 32;; filters = std::min<std::int64_t>(2 * filters, 128)) {
    layers.push_back(relu_convolution("conv2d", filters, 3));
    if (std::min(height, width) < 4) break;
    layers.push_back(halve());
    height /= 2;
    width /= 2;
    if (height * width <= kFewCells) break;
  }
  const char* gather = height * width <= kFewCells ? "flatten" : "global_max_pool";
  layers.insert(layers.end(), {{.kind = gather}, dropout_of(0.25), relu_dense(128)});
  return layers;
}

std::vector<LayerSpec> layers_for(const Shape& input) {
  switch (input.kind) {
    case ShapeKind::tokens:
      if (input.packed)
        return {{.kind = "embedding", .width = 128},
                {.kind = "transformer", .width = 128, .blocks = 4, .heads = 4}};
      return {{.kind = "embedding", .width = 32},
              relu_convolution("conv1d", 128, 5),
              {.kind = "global_max_pool"},
              dropout_of(0.2)};
    case ShapeKind::sequence:
    case ShapeKind::states:
      return for_sequence(input.width);
    case ShapeKind::image:
      return for_image(input.height, input.width);
    case ShapeKind::vector:
      break;
  }
  return {relu_dense(256), dropout_of(0.1), relu_dense(128)};
}

}  // namespace

std::vector<LayerSpec> default_layers(const Shape& input, const std::string& where) {
  std::vector<LayerSpec> layers = layers_for(input);
  for (LayerSpec& layer : layers) layer.where = where;
  return layers;
}

}  // namespace gpurun
