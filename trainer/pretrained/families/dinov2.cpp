#include "trainer/graph/ops/concatenate.h"
#include "trainer/graph/ops/token_pool.h"
#include "trainer/pretrained/families/family.h"
#include "trainer/pretrained/families/vit.h"

namespace gpurun::families {

Value dinov2(Builder& model, const Value& image) {
  const Config& config = model.config;
  config.require("use_swiglu_ffn", "false");
  config.require("drop_path_rate", "0");
  Value x = embed_patches(model, "dinov2.embeddings", image, 14, true);
  const std::int64_t size = x.shape.channels;
  if (config.flag("use_mask_token", true)) {
    // Only pretraining uses it, but transformers expects to find it.
    model.declare({.name = "dinov2.embeddings.mask_token",
                   .shape = {1, size},
                   .role = Parameter::Role::frozen});
  }

  EncoderBlock block = vision_block(model, size, 1e-6);
  block.names.attention_norm = "norm1";
  block.names.attention_scale = "layer_scale1.lambda1";
  block.names.feed_forward_norm = "norm2";
  block.names.up = "mlp.fc1";
  block.names.down = "mlp.fc2";
  block.names.feed_forward_scale = "layer_scale2.lambda1";
  block.inner_size = static_cast<std::int64_t>(static_cast<double>(size) *
                                               std::min(config.number("mlp_ratio", 4), 1e9));
  block.projection_dropout = block.feed_forward_dropout = 0;
  x = encoder(model, "dinov2.encoder.layer", config.size("num_hidden_layers", 12, kMostBlocks),
              block, x, Read::all_tokens);

  x = model.layer_norm("dinov2.layernorm", x, block.epsilon);
  const Value first = model.first_token(x);
  const Value patches = model.graph.add(graph::TokenPool{x, graph::TokenPool::Kind::mean_of_rest});
  return model.output("classifier", model.graph.add(graph::Concatenate{{first, patches}}));
}

}  // namespace gpurun::families
