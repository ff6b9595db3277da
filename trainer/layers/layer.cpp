#include "trainer/layers/layer.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/core/error.h"
#include "common/core/units.h"
#include "trainer/graph/ops/activation.h"
#include "trainer/layers/layer_options.h"
#include "trainer/layers/layer_table.h"

namespace gpurun {
namespace {

/// "conv2d 32, kernel 3, relu"
std::string summary_of(const LayerSpec& layer) {
  std::string text = layer.kind;
  if (layer.width > 0) text += fmt::format(" {}", layer.width);
  if (layer.window > 0) {
    text += fmt::format("{} {}", layer.width > 0 ? ", kernel" : "", layer.window);
    const std::int64_t usual_stride = layer.width > 0 ? 1 : layer.window;
    if (layer.stride != usual_stride) text += fmt::format(", stride {}", layer.stride);
  }
  if (layer.blocks > 0) text += fmt::format(", {} layers of {} heads", layer.blocks, layer.heads);
  if (layer.kind == "dropout") text += fmt::format(" {}", layer.rate);
  const std::string_view activation =
      kActivationNames.at(static_cast<std::size_t>(layer.activation));
  if (layer.activation != Activation::none && layer.kind != activation) {
    text += fmt::format(", {}", activation);
  }
  return text;
}

/// An output of 0 means that the window does not fit.
WindowAxis window_axis(const LayerSpec& layer, std::int64_t input) {
  WindowAxis slide{.input = input, .size = layer.window, .stride = layer.stride};
  if (layer.padding.same) {
    slide.output = divide_up(input, layer.stride);
    const std::int64_t missing = (slide.output - 1) * layer.stride + layer.window - input;
    slide.pad = std::max<std::int64_t>(missing, 0) / 2;  // An odd cell goes to the end.
  } else {
    slide.pad = layer.padding.cells;
    const std::int64_t room = input + 2 * slide.pad - layer.window;
    slide.output = room < 0 ? 0 : room / layer.stride + 1;
  }
  return slide;
}

}  // namespace

graph::Value Layer::add(const graph::Value& x) const {
  if (x.shape.kind == ShapeKind::tokens && spec.kind != "embedding") {
    refuse_input("numbers", x, "start the layers with `embedding: 32`");
  }
  const bool mixes_tokens = spec.window > 0 || spec.kind.starts_with("global_") ||
                            spec.kind == "flatten" || spec.kind == "batch_norm";
  if (x.shape.packed && mixes_tokens) {
    refuse(spec.kind + " would let a language model see the tokens that it is to predict",
           "use `transformer`, `dense` and the other norms");
  }
  if (spec.softmax) {
    refuse("softmax is valid only on a last dense layer with one unit per class",
           "remove it: gpurun adds the output layer, and the loss includes the softmax");
  }
  // The row is made first, so that it stands above those of the layers inside.
  const std::size_t row = rows.size();
  const std::size_t first_parameter = graph.parameters().size();
  rows.push_back({.name = name,
                  .depth = static_cast<int>(std::ranges::count(name, '.') / 2),
                  .description = summary_of(spec)});
  graph::Value y = type_of(spec).add(*this, x);
  if (spec.activation != Activation::none) y = graph.add(graph::Activate{y, spec.activation});

  rows[row].shape = axes_of(y.shape);
  if (rows.size() == row + 1) {
    rows[row].parameters = count_trained(std::span(graph.parameters()).subspan(first_parameter));
  }
  return y;
}

graph::ParameterRef Layer::per_channel(const char* part, const graph::Value& x,
                                       Parameter::Init init, Parameter::Role role) const {
  return graph.declare(
      {.name = name + "." + part, .shape = {x.shape.channels}, .init = init, .role = role});
}

std::pair<graph::ParameterRef, graph::ParameterRef> Layer::weights_and_bias(
    const std::vector<std::int64_t>& shape) const {
  limit_size("weights", shape);
  Parameter weights{.name = name + ".weight",
                    .shape = shape,
                    .init = Parameter::Init::uniform,
                    .channels_last = shape.size() > 2};
  const std::int64_t fan_in = weights.count() / shape[0];
  weights.scale = static_cast<float>(1 / std::sqrt(static_cast<double>(fan_in)));
  const Parameter bias{
      .name = name + ".bias", .shape = {shape[0]}, .init = weights.init, .scale = weights.scale};
  return {graph.declare(weights), spec.bias ? graph.declare(bias) : graph::ParameterRef{}};
}

graph::SlidingWindow Layer::window_over(const Shape& x) const {
  const bool image = x.kind == ShapeKind::image;
  const graph::SlidingWindow window{image ? window_axis(spec, x.height) : WindowAxis{},
                                    window_axis(spec, x.width)};
  if (window.height.output > 0 && window.width.output > 0) return window;
  refuse(fmt::format("{}'s window of {}{} does not fit its input, {}", spec.kind, spec.window,
                     image ? fmt::format(" x {}", spec.window) : "", describe(x)),
         spec.kind.ends_with("pool")
             ? "use a smaller size or global_max_pool, or give earlier layers `padding: same`"
             : "use a smaller kernel or `padding: same`, or pool less before it");
}

void Layer::refuse(std::string cause, std::string remedy) const {
  refuse_layer(spec, std::move(cause), std::move(remedy));
}

void Layer::refuse_input(const char* takes, const graph::Value& x, std::string remedy) const {
  refuse(fmt::format("{} takes {}, but its input is {}", spec.kind, takes, describe(x.shape)),
         std::move(remedy));
}

void Layer::limit_size(const char* what, const std::vector<std::int64_t>& axes) const {
  double count = 1;
  std::string product;
  for (const std::int64_t axis : axes) {
    count *= static_cast<double>(axis);
    product += (product.empty() ? "" : " x ") + std::to_string(axis);
  }
  if (count <= static_cast<double>(kMostTensorValues)) return;
  refuse(fmt::format("{}'s {} would have {} values, and the limit is {}", spec.kind, what, product,
                     format_count(kMostTensorValues)),
         "make this layer smaller, or shrink its input with max_pool or a stride");
}

void refuse_layer(const LayerSpec& layer, std::string cause, std::string remedy) {
  throw Error({.fault = Fault::invalid_job,
               .where = layer.where,
               .cause = std::move(cause),
               .remedy = std::move(remedy)});
}

}  // namespace gpurun
