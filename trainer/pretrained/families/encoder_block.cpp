#include "trainer/pretrained/families/encoder_block.h"

#include <fmt/core.h>

#include "common/core/units.h"
#include "trainer/graph/ops/attention.h"
#include "trainer/graph/ops/layer_scale.h"

namespace gpurun::families {
namespace {

Value add_block(Builder& model, const std::string& prefix, const EncoderBlock& block, Value x,
                Read read) {
  const EncoderBlock::Names& names = block.names;
  const std::int64_t size = x.shape.channels;
  const auto norm = [&](const std::string& name, const Value& y, bool first) {
    return block.norms_first == first ? model.layer_norm(prefix + name, y, block.epsilon) : y;
  };
  const auto scaled = [&](const std::string& name, const Value& y) {
    if (name.empty()) return y;
    const auto start = static_cast<float>(model.config.number("layerscale_value", 1));
    return model.graph.add(
        graph::LayerScale{y, model.declare({prefix + name, {size}, Parameter::Init::ones, start})});
  };

  Value y = norm(names.attention_norm, x, true);
  const auto project = [&](const std::string& name) {
    return model.block_linear(prefix + name, y, size, block.projection_bias);
  };
  y = model.graph.add(graph::Attention{project(names.query), project(names.key),
                                       project(names.value), block.heads, block.attention_dropout,
                                       model.graph.next_random_stream()});
  if (read == Read::first_token) {
    x = model.first_token(x);
    y = model.first_token(y);
  }
  y = model.dropout(model.block_linear(prefix + names.mixed, y, size), block.projection_dropout);
  x = norm(names.attention_norm, model.add(scaled(names.attention_scale, y), x), false);

  y = norm(names.feed_forward_norm, x, true);
  y = model.activate(model.block_linear(prefix + names.up, y, block.inner_size), block.activation);
  y = model.dropout(model.block_linear(prefix + names.down, y, size), block.feed_forward_dropout);
  return norm(names.feed_forward_norm, model.add(scaled(names.feed_forward_scale, y), x), false);
}

}  // namespace

std::int64_t heads_in(const Config& config, const char* key, std::int64_t size) {
  constexpr std::int64_t kMostHeads = 1024;  // As many as attention's dropout tells apart.
  const std::int64_t heads = config.size(key, 12, kMostHeads);
  if (size % heads != 0)
    config.refuse(key, fmt::format("it must divide the hidden size, {}", size));
  config.require("head_dim", std::to_string(size / heads));
  return heads;
}

EncoderBlock usual_block(const Builder& model, std::int64_t size, float dropout, double epsilon) {
  const Config& config = model.config;
  const float hidden_dropout = config.rate("hidden_dropout_prob", dropout);
  return {.heads = heads_in(config, "num_attention_heads", size),
          .inner_size = config.size("intermediate_size", 3072),
          .activation = model.activation("hidden_act", "gelu"),
          .epsilon = config.number("layer_norm_eps", epsilon),
          .attention_dropout = config.rate("attention_probs_dropout_prob", dropout),
          .projection_dropout = hidden_dropout,
          .feed_forward_dropout = hidden_dropout};
}

Value encoder(Builder& model, const std::string& name, std::int64_t count,
              const EncoderBlock& block, Value x, Read read) {
  for (std::int64_t i = 0; i < count; ++i) {
    x = add_block(model, fmt::format("{}.{}.", name, i), block, x,
                  i + 1 == count ? read : Read::all_tokens);
  }
  return model.describe(
      name, fmt::format("{} of {}", pluralize(count, "block"), pluralize(block.heads, "head")), x);
}

}  // namespace gpurun::families
