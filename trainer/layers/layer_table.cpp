// Each layer checks its input's shape, declares its parameters and adds operations to the graph.
#include "trainer/layers/layer_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/error.h"
#include "trainer/graph/ops/add.h"
#include "trainer/graph/ops/batch_norm.h"
#include "trainer/graph/ops/convolution.h"
#include "trainer/graph/ops/dropout.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/layer_norm.h"
#include "trainer/graph/ops/linear.h"
#include "trainer/graph/ops/pool.h"
#include "trainer/graph/ops/reshape.h"
#include "trainer/graph/ops/rms_norm.h"
#include "trainer/layers/layer_options.h"
#include "trainer/layers/transformer.h"

namespace gpurun {
namespace {

using graph::Value;
using enum Parameter::Init;

Value dense(const Layer& layer, Value x) {
  if (x.shape.kind == ShapeKind::image) {
    layer.refuse_input("a vector or a sequence", x, "put `flatten` or `global_avg_pool` before it");
  }
  layer.limit_size("output", {x.shape.cells(), layer.spec.width});
  const auto [weights, bias] = layer.weights_and_bias({layer.spec.width, x.shape.channels});
  return layer.graph.add(graph::Linear{x, weights, bias});
}

Value convolution(const Layer& layer, const Value& x) {
  const graph::SlidingWindow window = layer.window_over(x.shape);
  layer.limit_size("output", {window.height.output, window.width.output, layer.spec.width});
  std::vector<std::int64_t> shape = {layer.spec.width, x.shape.channels, layer.spec.window};
  if (x.shape.kind == ShapeKind::image) shape.push_back(layer.spec.window);
  const auto [weights, bias] = layer.weights_and_bias(shape);
  const graph::Convolution op{x, window, weights, bias};
  if (layer.spec.window == 1 && !op.takes_each_cell()) {
    layer.limit_size("input", {window.height.output, window.width.output, x.shape.channels});
  }
  return layer.graph.add(op);
}

/// It reads a vector as a sequence of one channel.
Value conv1d(const Layer& layer, Value x) {
  if (x.shape.kind == ShapeKind::image) layer.refuse_input("a sequence", x, "use conv2d");
  if (x.shape.kind == ShapeKind::vector) {
    x = layer.graph.add(
        graph::Reshape{x, {.kind = ShapeKind::sequence, .width = x.shape.channels}});
  }
  return convolution(layer, x);
}

Value conv2d(const Layer& layer, Value x) {
  if (x.shape.kind == ShapeKind::image) return convolution(layer, x);
  layer.refuse_input(
      "an image", x,
      x.shape.kind == ShapeKind::sequence
          ? "use conv1d"
          : "use dense or conv1d, or move it before the layer that flattens the image");
}

Value flatten(const Layer& layer, Value x) {
  return layer.graph.add(graph::Reshape{x, {.channels = x.shape.count()}});
}

/// Without a window of its own it is global, and gives a vector.
template <op::PoolKind Kind>
Value pool(const Layer& layer, Value x) {
  const Shape& in = x.shape;
  if (in.kind == ShapeKind::vector) {
    layer.refuse_input("a sequence or an image", x,
                       "remove it, or move it after a conv1d or conv2d");
  }
  if (layer.spec.window > 0) return layer.graph.add(graph::Pool{x, Kind, layer.window_over(in)});
  const graph::SlidingWindow whole{{.input = in.height, .size = in.height},
                                   {.input = in.width, .size = in.width}};
  return flatten(layer, layer.graph.add(graph::Pool{x, Kind, whole}));
}

Value batch_norm(const Layer& layer, Value x) {
  constexpr auto kState = Parameter::Role::state;
  return layer.graph.add(
      graph::BatchNorm{.x = x,
                       .scale = layer.per_channel("weight", x, ones),
                       .shift = layer.per_channel("bias", x, zeros),
                       .running_mean = layer.per_channel("running_mean", x, zeros, kState),
                       .running_variance = layer.per_channel("running_var", x, ones, kState),
                       .sync = layer.spec.sync});
}

Value layer_norm(const Layer& layer, Value x) {
  return layer.graph.add(graph::LayerNorm{x, layer.per_channel("weight", x, ones),
                                          layer.per_channel("bias", x, zeros)});
}

Value dropout(const Layer& layer, Value x) {
  // It takes its stream in any case, so that its rate changes no other layer's masks.
  const unsigned stream = layer.graph.next_random_stream();
  if (layer.spec.rate == 0) return x;
  return layer.graph.add(graph::Dropout{x, static_cast<float>(layer.spec.rate), stream});
}

Value embedding(const Layer& layer, Value x) {
  if (x.shape.kind != ShapeKind::tokens) {
    layer.refuse_input(
        "tokens", x,
        "use dense here; an embedding is the first layer for `data.text` or an array of ids");
  }
  const std::vector<std::int64_t> shape = {x.shape.vocabulary, layer.spec.width};
  layer.limit_size("weights", shape);
  layer.limit_size("output", {x.shape.cells(), layer.spec.width});
  const graph::ParameterRef table = layer.graph.declare(
      {layer.name + ".weight", shape, normal, x.shape.packed ? kLanguageDeviation : 1});
  return layer.graph.add(graph::Embedding{x, table});
}

std::int64_t total_stride(const LayerSpec& layer) {
  std::int64_t stride = layer.stride;
  for (const LayerSpec& inner : layer.layers) {
    stride = std::min(stride * total_stride(inner), kMostTensorValues);
  }
  return stride;
}

/// Takes a residual block's input to the shape of its output.
Value shortcut(const Layer& block, const Value& x, const Shape& output) {
  const std::string mismatch = fmt::format("residual's input is {} but its layers give {}",
                                           describe(x.shape), describe(output));
  if (x.shape.kind != output.kind) {
    block.refuse(mismatch, "move the layer that changes the kind of data out of the block");
  }
  LayerSpec spec{.width = output.channels, .bias = false, .where = block.spec.where};
  const Layer layer = block.inner(spec, "shortcut");
  if (output.kind != ShapeKind::vector && !output.packed) {
    spec.kind = output.kind == ShapeKind::image ? "conv2d" : "conv1d";
    spec.window = 1;
    spec.stride = total_stride(block.spec);
    if (layer.window_over(x.shape).output(x.shape, output.channels) != output) {
      block.refuse(
          fmt::format("{}, which a shortcut of stride {} cannot match", mismatch, spec.stride),
          "give its convolutions `padding: same`, and shrink with their stride instead of a pool");
    }
  }
  const Value y = layer.add(x);
  block.rows.back().description.insert(0, "shortcut: ");
  return y;
}

/// layers(x) + shortcut(x)
Value residual(const Layer& block, Value x) {
  Value y = x;
  for (std::size_t i = 0; i < block.spec.layers.size(); ++i) {
    y = block.inner(block.spec.layers[i], fmt::format("layers.{}", i)).add(y);
  }
  return block.graph.add(graph::Add{y, y.shape == x.shape ? x : shortcut(block, x, y.shape)});
}

/// By itself it is no layer among others, but the network; see ensemble.h.
Value misplaced_ensemble(const Layer& layer, Value /*x*/) {
  layer.refuse("`ensemble` is a whole model, and does not go with other layers",
               "remove the others, or this one");
}

Value only_activation(const Layer& /*layer*/, Value x) { return x; }

std::vector<LayerType> declare_layers() {
  using enum LayerType::Takes;
  using enum op::PoolKind;
  const LayerOptions keys = declare_layer_options();
  std::vector<LayerType> table = {
      {"dense", "Connects every input to every output, at each position.", keys.dense, dense},
      {"conv1d", "A convolution along a sequence.", keys.convolution, conv1d},
      {"conv2d", "A convolution over an image.", keys.convolution, conv2d},
      {"max_pool", "The largest value in each window.", keys.pool, pool<max>, any_shape},
      {"avg_pool", "The mean of each window.", keys.pool, pool<average>, any_shape},
      {"global_max_pool", "The largest value of each channel.", keys.none, pool<max>},
      {"global_avg_pool", "The mean of each channel.", keys.none, pool<average>},
      {"flatten", "Makes an image or a sequence one vector.", keys.none, flatten},
      {"batch_norm", "Normalises each channel over the batch.", keys.batch_norm, batch_norm,
       any_shape},
      {"layer_norm", "Normalises each position's channels.", keys.norm, layer_norm, any_shape},
      {"rms_norm", "Divides each position's channels by their root mean square.", keys.norm,
       [](const Layer& layer, Value x) {
         return layer.graph.add(graph::RmsNorm{x, layer.per_channel("weight", x, ones)});
       },
       any_shape},
      {"dropout", "Drops values in training.", keys.dropout, dropout, any_shape, {.rate = 0.5}},
      {"embedding", "Gives each token a learned vector.", keys.embedding, embedding},
      {"transformer", "Pre-norm blocks with learned positions; causal in a language model.",
       keys.transformer, add_transformer},
      {"ensemble", "A whole model for a table.", keys.ensemble, misplaced_ensemble, some_shapes,
       kUsualEnsemble},
      {"residual", "Adds the input of a block to its output.", keys.residual, residual, any_shape},
  };
  for (std::size_t i = 1; i < kActivationNames.size(); ++i) {
    table.push_back({std::string(kActivationNames[i]),
                     "The activation as a layer of its own.",
                     keys.none,
                     only_activation,
                     any_shape,
                     {.activation = static_cast<Activation>(i)}});
  }
  return table;
}

}  // namespace

const std::vector<LayerType>& layer_table() {
  static const std::vector<LayerType> table = declare_layers();
  return table;
}

const LayerType& type_of(const LayerSpec& layer) {
  const auto type = std::ranges::find(layer_table(), layer.kind, &LayerType::name);
  ensure(type != layer_table().end(), "every layer is of a known kind");
  return *type;
}

}  // namespace gpurun
