#include "trainer/model/default_model.h"

#include <algorithm>

namespace gpurun {
namespace {

LayerSpec dense(std::int64_t units) { return {.width = units, .activation = Activation::relu}; }

LayerSpec convolution(LayerKind kind, std::int64_t filters, std::int64_t kernel) {
  return {.kind = kind,
          .width = filters,
          .window = kernel,
          .padding = {.same = true},
          .activation = Activation::relu};
}

LayerSpec halve() { return {.kind = LayerKind::max_pool, .window = 2, .stride = 2}; }

LayerSpec dropout(double rate) { return {.kind = LayerKind::dropout, .rate = rate}; }

std::vector<LayerSpec> for_sequence(std::int64_t length) {
  std::vector<LayerSpec> layers = {convolution(LayerKind::conv1d, 64, 5)};
  if (length >= 8) layers.push_back(halve());
  layers.insert(
      layers.end(),
      {convolution(LayerKind::conv1d, 128, 3), {.kind = LayerKind::global_max_pool}, dense(128)});
  return layers;
}

/// Halves the image, with more filters each time, until few cells are left.
std::vector<LayerSpec> for_image(std::int64_t height, std::int64_t width) {
  constexpr std::int64_t kFewCells = 64;
  std::vector<LayerSpec> layers;
  for (std::int64_t filters = 32;; filters = std::min<std::int64_t>(2 * filters, 128)) {
    layers.push_back(convolution(LayerKind::conv2d, filters, 3));
    if (std::min(height, width) < 4) break;
    layers.push_back(halve());
    height /= 2;
    width /= 2;
    if (height * width <= kFewCells) break;
  }
  const LayerKind gather =
      height * width <= kFewCells ? LayerKind::flatten : LayerKind::global_max_pool;
  layers.insert(layers.end(), {{.kind = gather}, dropout(0.25), dense(128)});
  return layers;
}

std::vector<LayerSpec> layers_for(const Shape& input) {
  switch (input.kind) {
    case ShapeKind::tokens:
      return {{.kind = LayerKind::embedding, .width = 32},
              convolution(LayerKind::conv1d, 128, 5),
              {.kind = LayerKind::global_max_pool},
              dropout(0.2)};
    case ShapeKind::sequence:
      return for_sequence(input.width);
    case ShapeKind::image:
      return for_image(input.height, input.width);
    case ShapeKind::vector:
      break;
  }
  return {dense(256), dropout(0.1), dense(128)};
}

}  // namespace

std::vector<LayerSpec> default_layers(const Shape& input, const std::string& where) {
  std::vector<LayerSpec> layers = layers_for(input);
  for (LayerSpec& layer : layers) layer.where = where;
  return layers;
}

}  // namespace gpurun
