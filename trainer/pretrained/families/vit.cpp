#include "trainer/pretrained/families/vit.h"

#include <fmt/core.h>

#include "trainer/graph/ops/convolution.h"
#include "trainer/graph/ops/patch_tokens.h"
#include "trainer/pretrained/families/bicubic.h"
#include "trainer/pretrained/families/family.h"

namespace gpurun::families {
namespace {

/// The interpolation has about its square of values.
constexpr std::int64_t kMostPatches = 1 << 13;

ParameterRef interpolation_for(Builder& model, std::int64_t side, const Shape& grid) {
  return model.declare({.name = "position_interpolation",
                        .shape = {1 + grid.cells(), 1 + side * side},
                        .values = std::make_shared<const std::vector<float>>(
                            bicubic_matrix(side, grid.height, grid.width)),
                        .role = Parameter::Role::constant});
}

}  // namespace

Value embed_patches(Builder& model, const std::string& name, const Value& image,
                    std::int64_t usual_patch, bool interpolates) {
  const Config& config = model.config;
  const std::int64_t size = config.size("hidden_size", 768);
  const std::vector<std::int64_t> patch = config.sizes("patch_size", {usual_patch});
  const std::vector<std::int64_t> learned = config.sizes("image_size", {224});
  const auto axis = [](std::int64_t pixels, std::int64_t step) {
    return WindowAxis{pixels, pixels / step, step, step};
  };
  const graph::SlidingWindow window{axis(image.shape.height, patch.front()),
                                    axis(image.shape.width, patch.back())};
  const Shape grid = window.output(image.shape, size);
  const std::int64_t lines = learned.front() / patch.front();
  const std::int64_t columns = learned.back() / patch.back();
  if (std::min(grid.cells(), lines * columns) < 1 ||
      std::max(grid.cells(), lines * columns) > kMostPatches) {
    config.refuse("patch_size",
                  fmt::format("an image must have from 1 to {} patches", kMostPatches),
                  "choose another `data.image.size`");
  }
  const bool same_grid = grid.height == lines && grid.width == columns;
  if (!same_grid && (!interpolates || lines != columns)) {
    config.refuse("image_size", "the model's image processor gives " + describe(image.shape));
  }

  graph::PatchTokens tokens{
      .class_token = model.normal(name + ".cls_token", {1, 1, size}),
      .positions = model.normal(name + ".position_embeddings", {1, 1 + lines * columns, size})};
  if (!same_grid) tokens.interpolation = interpolation_for(model, lines, grid);
  const std::string projection = name + ".patch_embeddings.projection";
  tokens.patches = model.graph.add(
      graph::Convolution{image, window,
                         model.normal(projection + ".weight",
                                      {size, image.shape.channels, patch.front(), patch.back()}),
                         model.declare({projection + ".bias", {size}})});
  const Value x = model.dropout(model.graph.add(tokens), config.rate("hidden_dropout_prob", 0));
  return model.describe(name, fmt::format("patches of {}x{}", patch.front(), patch.back()), x);
}

EncoderBlock vision_block(const Builder& model, std::int64_t size, double epsilon) {
  EncoderBlock block = usual_block(model, size, 0, epsilon);
  block.names.query = "attention.attention.query";
  block.names.key = "attention.attention.key";
  block.names.value = "attention.attention.value";
  block.norms_first = true;
  block.projection_bias = model.config.flag("qkv_bias", true);
  return block;
}

Value vit(Builder& model, const Value& image) {
  Value x = embed_patches(model, "vit.embeddings", image, 16, false);
  EncoderBlock block = vision_block(model, x.shape.channels, 1e-12);
  block.names.attention_norm = "layernorm_before";
  block.names.feed_forward_norm = "layernorm_after";
  x = encoder(model, "vit.encoder.layer", model.config.size("num_hidden_layers", 12, kMostBlocks),
              block, x, Read::first_token);
  return model.output("classifier", model.layer_norm("vit.layernorm", x, block.epsilon));
}

}  // namespace gpurun::families
