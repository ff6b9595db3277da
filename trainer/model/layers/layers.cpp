#include "trainer/model/layers/layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/core/error.h"
#include "trainer/model/layers/shapes.h"

namespace gpurun {
namespace {

Value pass_through(Builder& /*builder*/, const LayerSpec& /*layer*/, const std::string& /*name*/,
                   Value x) {
  return x;
}

struct Registration {
  LayerKind kind;
  Value (*add)(Builder&, const LayerSpec&, const std::string&, Value);
  bool applies_activation = false;
};

constexpr std::array kLayers = {
    Registration{LayerKind::dense, add_dense},
    Registration{LayerKind::conv1d, add_convolution},
    Registration{LayerKind::conv2d, add_convolution},
    Registration{LayerKind::max_pool, add_pool},
    Registration{LayerKind::avg_pool, add_pool},
    Registration{LayerKind::global_max_pool, add_pool},
    Registration{LayerKind::global_avg_pool, add_pool},
    Registration{LayerKind::flatten, add_flatten},
    Registration{LayerKind::batch_norm, add_batch_norm},
    Registration{LayerKind::layer_norm, add_layer_norm},
    Registration{LayerKind::dropout, add_dropout},
    Registration{LayerKind::embedding, add_embedding},
    Registration{LayerKind::residual, add_residual, true},
    Registration{LayerKind::activation, pass_through},
};

std::string describe(const LayerSpec& layer) {
  std::string text(name_of(layer));
  if (layer.width > 0) text += fmt::format(" {}", layer.width);
  if (layer.window > 0) {
    text += fmt::format("{} {}", layer.width > 0 ? ", kernel" : "", layer.window);
    const std::int64_t usual_stride = layer.width > 0 ? 1 : layer.window;
    if (layer.stride != usual_stride) text += fmt::format(", stride {}", layer.stride);
  }
  if (layer.kind == LayerKind::dropout) text += fmt::format(" {}", layer.rate);
  if (layer.kind != LayerKind::activation && layer.activation != Activation::none) {
    text += fmt::format(", {}", name_of(layer.activation));
  }
  return text;
}

void check_general_rules(const LayerSpec& layer, const Value& x) {
  if (x.shape.kind == ShapeKind::tokens && layer.kind != LayerKind::embedding) {
    refuse(layer,
           fmt::format("{} takes numbers, but its input is {}", name_of(layer), describe(x.shape)),
           "start the layers with `embedding: 32`");
  }
  if (layer.softmax) {
    refuse(layer, "softmax is valid only on a last dense layer with one unit per class",
           "remove it: gpurun adds the output layer, and the loss includes the softmax");
  }
}

}  // namespace

Value add_layer(Builder& builder, const LayerSpec& layer, const std::string& name, Value x) {
  check_general_rules(layer, x);
  const auto* entry = std::ranges::find(kLayers, layer.kind, &Registration::kind);
  ensure(entry != kLayers.end(), "every kind of layer is registered");

  // The row is made first, so that it stands above those of the layers inside.
  const std::size_t row = builder.rows().size();
  const std::size_t first_parameter = builder.parameters().size();
  builder.rows().push_back({.name = name,
                            .depth = static_cast<int>(std::ranges::count(name, '.') / 2),
                            .description = describe(layer)});
  Value y = entry->add(builder, layer, name, x);
  if (!entry->applies_activation) y = apply_activation(builder, layer.activation, y);

  builder.rows()[row].shape = axes_of(y.shape);
  if (builder.rows().size() == row + 1) {
    for (std::size_t i = first_parameter; i < builder.parameters().size(); ++i) {
      const Parameter& parameter = builder.parameters()[i].first;
      if (parameter.learned) builder.rows()[row].parameters += parameter.count();
    }
  }
  return y;
}

Value add_layers(Builder& builder, const std::vector<LayerSpec>& layers, const std::string& prefix,
                 Value x) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    x = add_layer(builder, layers[i], fmt::format("{}.{}", prefix, i), x);
  }
  return x;
}

}  // namespace gpurun
