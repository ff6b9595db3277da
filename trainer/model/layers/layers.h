#pragma once

#include <string>
#include <vector>

#include "common/spec/model_spec.h"
#include "trainer/model/builder.h"

// Each layer checks its input's shape, adds its forward operations, and registers its backward
// ones. `name` is its place in the weights file, such as "layers.2".
namespace gpurun {

/// Adds a layer of any kind, with its activation and its row in the table of layers.
Value add_layer(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
/// Adds `layers` as "PREFIX.0", "PREFIX.1", ...
Value add_layers(Builder& builder, const std::vector<LayerSpec>& layers, const std::string& prefix,
                 Value x);

Value add_dense(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
Value add_convolution(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
Value add_pool(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
Value add_flatten(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
Value add_batch_norm(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
Value add_layer_norm(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
Value add_dropout(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
Value add_embedding(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);
Value add_residual(Builder& builder, const LayerSpec& layer, const std::string& name, Value x);

// Parts that layers share.

/// The layer that takes a residual block's input to the shape of its output.
LayerSpec shortcut_for(const LayerSpec& block, const Shape& input, const Shape& output);

/// The weights, of `shape`, and the bias of a dense or convolutional layer.
struct Affine {
  Weight weights;
  Weight bias;
};
Affine declare_affine(Builder& builder, const LayerSpec& layer, const std::string& name,
                      std::vector<std::int64_t> shape);
/// Maps each cell's channels to `units` channels.
Value apply_affine(Builder& builder, const Affine& affine, std::int64_t units, Value x);
Value apply_pool(Builder& builder, op::PoolKind kind, const Window& window, Value x);
Value apply_activation(Builder& builder, Activation activation, Value x);
/// activation(x + addend)
Value apply_activation(Builder& builder, Activation activation, Value x, Value addend);

}  // namespace gpurun
