#include "trainer/export/layers.h"

#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <numeric>

#include "trainer/backend/arithmetic/activations.h"
#include "trainer/model/layers/layers.h"
#include "trainer/model/layers/shapes.h"
#include "trainer/model/slices.h"
#include "trainer/program/norm_constants.h"

namespace gpurun::onnx {
namespace {

/// A value of the graph: [N, C], [N, C, L] or [N, C, H, W]; or [N, L] of tokens.
struct Flow {
  std::string name;
  Shape shape;
};

class Translator {
 public:
  Translator(Writer& graph, const Network& network, std::span<const float> weights)
      : graph_(graph), network_(network), weights_(weights) {}

  Flow layers(const std::vector<LayerSpec>& list, const std::string& prefix, Flow x) {
    for (std::size_t i = 0; i < list.size(); ++i) {
      x = layer(list[i], fmt::format("{}.{}", prefix, i), x);
    }
    return x;
  }

  Flow layer(const LayerSpec& spec, const std::string& name, const Flow& x) {
    Flow y = bare_layer(spec, name, x);
    y.name = activate(spec.activation, y.name);
    return y;
  }

 private:
  Flow bare_layer(const LayerSpec& spec, const std::string& name, const Flow& x) {
    const Shape channels{.channels = x.shape.channels};
    switch (spec.kind) {
      case LayerKind::dense:
        return dense(spec, name, x);
      case LayerKind::conv1d:
      case LayerKind::conv2d:
        return convolution(spec, name, x);
      case LayerKind::max_pool:
        return slide("MaxPool", spec, {x.name}, x.shape);
      case LayerKind::avg_pool:
        return slide("AveragePool", spec, {x.name}, x.shape);
      case LayerKind::global_max_pool:
        return {flatten(graph_.node("GlobalMaxPool", {x.name})), channels};
      case LayerKind::global_avg_pool:
        return {flatten(graph_.node("GlobalAveragePool", {x.name})), channels};
      case LayerKind::flatten:
        return {flatten(x.name), {.channels = x.shape.height * x.shape.width * x.shape.channels}};
      case LayerKind::batch_norm:
        return batch_norm(name, x);
      case LayerKind::layer_norm:
        return layer_norm(name, x);
      case LayerKind::embedding:
        return embedding(spec, name, x);
      case LayerKind::residual:
        return residual(spec, name, x);
      case LayerKind::dropout:
      case LayerKind::activation:
        break;
    }
    return x;
  }

  /// With `kernel_of_one`, a matrix becomes the weights of a 1-D convolution.
  std::string parameter(const std::string& name, bool kernel_of_one = false) {
    const auto found = std::ranges::find(network_.parameters, name, &Parameter::name);
    ensure(found != network_.parameters.end(), "a layer's parameters are in its network");
    Ints shape = found->shape;
    if (kernel_of_one) shape.push_back(1);
    const auto stored = weights_.subspan(found->offset, found->count());
    std::vector<float> values(stored.begin(), stored.end());
    to_pytorch_layout(*found, values);
    return graph_.weights(name, shape, values);
  }

  Names affine(const LayerSpec& spec, const std::string& name, const std::string& x,
               bool kernel_of_one = false) {
    Names inputs = {x, parameter(name + ".weight", kernel_of_one)};
    if (spec.bias) inputs.push_back(parameter(name + ".bias"));
    return inputs;
  }

  std::string flatten(const std::string& x) { return graph_.node("Flatten", {x}); }

  Flow dense(const LayerSpec& spec, const std::string& name, Flow x) {
    x.name = x.shape.kind == ShapeKind::vector
                 ? graph_.node("Gemm", affine(spec, name, x.name), {{"transB", std::int64_t{1}}})
                 : graph_.node("Conv", affine(spec, name, x.name, true));
    x.shape.channels = spec.width;
    return x;
  }

  Flow slide(std::string_view op, const LayerSpec& spec, const Names& inputs, Shape shape) {
    const Window window = window_of(spec, 1, shape);
    const bool image = shape.kind == ShapeKind::image;
    const Ints pads = image ? Ints{window.height.pad, window.width.pad, window.height.pad_after(),
                                   window.width.pad_after()}
                            : Ints{window.width.pad, window.width.pad_after()};
    const std::size_t axes = image ? 2 : 1;
    shape.height = window.height.output;
    shape.width = window.width.output;
    return {graph_.node(op, inputs,
                        {{"kernel_shape", Ints(axes, spec.window)},
                         {"strides", Ints(axes, spec.stride)},
                         {"pads", pads}}),
            shape};
  }

  Flow convolution(const LayerSpec& spec, const std::string& name, Flow x) {
    if (x.shape.kind == ShapeKind::vector) {
      x = {graph_.node("Unsqueeze", {x.name, graph_.integers({1})}),
           {.kind = ShapeKind::sequence, .width = x.shape.channels}};
    }
    Flow y = slide("Conv", spec, affine(spec, name, x.name), x.shape);
    y.shape.channels = spec.width;
    return y;
  }

  Flow batch_norm(const std::string& name, const Flow& x) {
    Names inputs = {x.name};
    for (const char* part : {".weight", ".bias", ".running_mean", ".running_var"}) {
      inputs.push_back(parameter(name + part));
    }
    return {graph_.node("BatchNormalization", inputs, {{"epsilon", op::kNormEpsilon}}), x.shape};
  }

  /// ONNX normalises the last axis, so the channels go there and back.
  Flow layer_norm(const std::string& name, const Flow& x) {
    Ints there(axes_of(x.shape).size() + 1);
    std::iota(there.begin(), there.end(), 0);
    Ints back = there;
    std::rotate(there.begin() + 1, there.begin() + 2, there.end());
    std::rotate(back.begin() + 1, back.end() - 1, back.end());
    const auto transposed = [&](const std::string& value, const Ints& order) {
      return order.size() > 2 ? graph_.node("Transpose", {value}, {{"perm", order}}) : value;
    };
    const std::string y = graph_.node(
        "LayerNormalization",
        {transposed(x.name, there), parameter(name + ".weight"), parameter(name + ".bias")},
        {{"epsilon", op::kNormEpsilon}});
    return {transposed(y, back), x.shape};
  }

  Flow embedding(const LayerSpec& spec, const std::string& name, const Flow& x) {
    const std::string rows = graph_.node("Gather", {parameter(name + ".weight"), x.name});
    return {graph_.node("Transpose", {rows}, {{"perm", Ints{0, 2, 1}}}),
            {.kind = ShapeKind::sequence, .width = x.shape.width, .channels = spec.width}};
  }

  Flow residual(const LayerSpec& spec, const std::string& name, Flow x) {
    const Flow y = layers(spec.layers, name + ".layers", x);
    if (y.shape != x.shape) x = layer(shortcut_for(spec, x.shape, y.shape), name + ".shortcut", x);
    return {graph_.node("Add", {y.name, x.name}), y.shape};
  }

  std::string gelu(const std::string& x) {
    const std::string scaled = graph_.node("Div", {x, graph_.scalar(std::numbers::sqrt2_v<float>)});
    const std::string twice =
        graph_.node("Add", {graph_.node("Erf", {scaled}), graph_.scalar(1.0F)});
    return graph_.node("Mul", {graph_.node("Mul", {x, twice}), graph_.scalar(0.5F)});
  }

  std::string activate(Activation activation, const std::string& x) {
    switch (activation) {
      case Activation::relu:
        return graph_.node("Relu", {x});
      case Activation::leaky_relu:
        return graph_.node("LeakyRelu", {x}, {{"alpha", math::kLeakySlope}});
      case Activation::gelu:
        return gelu(x);
      case Activation::silu:
        return graph_.node("Mul", {x, graph_.node("Sigmoid", {x})});
      case Activation::tanh:
        return graph_.node("Tanh", {x});
      case Activation::sigmoid:
        return graph_.node("Sigmoid", {x});
      case Activation::none:
        break;
    }
    return x;
  }

  Writer& graph_;
  const Network& network_;
  std::span<const float> weights_;
};

}  // namespace

std::string add_network(Writer& graph, const Network& network, std::span<const float> weights,
                        const std::string& input) {
  Translator translator(graph, network, weights);
  const Flow features = translator.layers(network.hidden, "layers", {input, network.input});
  return translator.layer(network.output, "output", features).name;
}

}  // namespace gpurun::onnx
