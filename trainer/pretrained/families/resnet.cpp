#include "trainer/pretrained/families/resnet.h"

#include <fmt/core.h>

#include <cmath>

#include "common/core/units.h"
#include "trainer/graph/ops/batch_norm.h"
#include "trainer/graph/ops/convolution.h"
#include "trainer/graph/ops/pool.h"
#include "trainer/graph/ops/reshape.h"
#include "trainer/pretrained/families/family.h"

namespace gpurun::families {
namespace {

graph::SlidingWindow centred_window(const Shape& x, std::int64_t size, std::int64_t stride) {
  const auto axis = [=](std::int64_t cells) {
    return WindowAxis{cells, (cells - 1) / stride + 1, size, stride, size / 2};
  };
  return {axis(x.height), axis(x.width)};
}

Value convolve_and_norm(Builder& model, const ResNet::Names& names, const Value& x,
                        std::int64_t filters, std::int64_t size, std::int64_t stride,
                        float first_scale = 1) {
  using enum Parameter::Init;
  const ParameterRef weights =
      model.declare({.name = names.convolution + ".weight",
                     .shape = {filters, x.shape.channels, size, size},
                     .init = normal,
                     .scale = std::sqrt(2 / static_cast<float>(filters * size * size)),
                     .channels_last = true});
  const auto running = [&](const char* part, Parameter::Init init) {
    return model.declare({.name = names.norm + part,
                          .shape = {filters},
                          .init = init,
                          .role = Parameter::Role::state});
  };
  return model.graph.add(graph::BatchNorm{
      model.graph.add(graph::Convolution{x, centred_window(x.shape, size, stride), weights}),
      model.declare({names.norm + ".weight", {filters}, ones, first_scale}),
      model.declare({names.norm + ".bias", {filters}}), running(".running_mean", zeros),
      running(".running_var", ones)});
}

Value residual_block(Builder& model, const ResNet& net,
                     const std::function<ResNet::Names(int)>& names, const ResNet::Stage& stage,
                     const Value& x, std::int64_t stride) {
  const auto inner = [&](int layer, const Value& y, std::int64_t filters, std::int64_t size,
                         std::int64_t step) {
    return model.activate(convolve_and_norm(model, names(layer), y, filters, size, step),
                          Activation::relu);
  };
  const float last_scale = net.starts_as_identity ? 0 : 1;
  // The shortcut comes first, so that the last norm's kernel can add it.
  const bool fits = stride == 1 && x.shape.channels == stage.channels;
  const Value shortcut =
      fits ? x : convolve_and_norm(model, names(ResNet::kShortcut), x, stage.channels, 1, stride);
  Value y;
  if (stage.narrow == 0) {
    y = convolve_and_norm(model, names(1), inner(0, x, stage.channels, 3, stride), stage.channels,
                          3, 1, last_scale);
  } else {
    y = inner(0, x, stage.narrow, 1, net.strides_at_once ? stride : 1);
    y = inner(1, y, stage.narrow, 3, net.strides_at_once ? 1 : stride);
    y = convolve_and_norm(model, names(2), y, stage.channels, 1, 1, last_scale);
  }
  return model.activate(model.add(y, shortcut), net.activation);
}

}  // namespace

Value ResNet::build(Builder& model, const Value& image) const {
  Value x = model.activate(convolve_and_norm(model, stem, image, stem_channels, 7, 2), activation);
  x = model.graph.add(graph::Pool{x, op::PoolKind::max, centred_window(x.shape, 3, 2)});
  model.describe(stem.convolution, "stem", x);
  for (std::size_t i = 0; i < stages.size(); ++i) {
    const std::string name = stage_name(i);
    for (std::int64_t block = 0; block < stages[i].blocks; ++block) {
      const bool strides = block == 0 && (i > 0 || first_stage_strides);
      x = residual_block(
          model, *this, [&](int layer) { return names(name, block, layer); }, stages[i], x,
          strides ? 2 : 1);
    }
    model.describe(
        name, pluralize(stages[i].blocks, stages[i].narrow > 0 ? "bottleneck" : "residual block"),
        x);
  }
  const auto whole = [](std::int64_t cells) { return WindowAxis{.input = cells, .size = cells}; };
  x = model.graph.add(
      graph::Pool{x, op::PoolKind::average, {whole(x.shape.height), whole(x.shape.width)}});
  return model.output(head, model.graph.add(graph::Reshape{x, {.channels = x.shape.channels}}),
                      Parameter::Init::uniform);
}

Value resnet(Builder& model, const Value& image) {
  const Config& config = model.config;
  const auto names = [](const std::string& stage, std::int64_t block, int layer) {
    const std::string part =
        layer == ResNet::kShortcut ? "shortcut" : fmt::format("layer.{}", layer);
    const std::string name = fmt::format("{}.layers.{}.{}", stage, block, part);
    return ResNet::Names{name + ".convolution", name + ".normalization"};
  };
  ResNet net{
      .stem = {"resnet.embedder.embedder.convolution", "resnet.embedder.embedder.normalization"},
      .stage_name = [](std::size_t i) { return fmt::format("resnet.encoder.stages.{}", i); },
      .names = names,
      .head = "classifier.1",
      .stem_channels = config.size("embedding_size", 64),
      .activation = model.activation("hidden_act", "relu"),
      .first_stage_strides = config.flag("downsample_in_first_stage", false),
      .strides_at_once = config.flag("downsample_in_bottleneck", false)};
  const std::string type = config.text("layer_type", "bottleneck");
  if (type != "basic" && type != "bottleneck") config.refuse_unbuilt("layer_type");
  const std::vector<std::int64_t> depths = config.sizes("depths", {3, 4, 6, 3}, kMostBlocks);
  const std::vector<std::int64_t> channels = config.sizes("hidden_sizes", {256, 512, 1024, 2048});
  constexpr std::size_t kMostStages = 8;
  if (depths.size() != channels.size() || depths.size() > kMostStages) {
    config.refuse(
        "depths",
        fmt::format("it must be as long as `hidden_sizes`, with at most {} stages", kMostStages));
  }
  for (std::size_t i = 0; i < depths.size(); ++i) {
    net.stages.push_back(
        {depths[i], channels[i], type == "basic" ? 0 : std::max<std::int64_t>(channels[i] / 4, 1)});
  }
  return net.build(model, image);
}

}  // namespace gpurun::families
