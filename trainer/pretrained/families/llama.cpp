#include <fmt/core.h>

#include "common/core/units.h"
#include "trainer/graph/ops/attention.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/multiply.h"
#include "trainer/graph/ops/rms_norm.h"
#include "trainer/graph/ops/rotary.h"
#include "trainer/graph/ops/token_part.h"
#include "trainer/pretrained/families/family.h"
#include "trainer/pretrained/families/rotary_table.h"

namespace gpurun::families {
namespace {

/// Qwen2 is a Llama whose queries, keys and values have a bias.
bool is_qwen2(const Config& config) { return config.text("model_type", "") == "qwen2"; }

Value rms_norm(Builder& model, const std::string& name, const Value& x) {
  return model.graph.add(graph::RmsNorm{
      x, model.declare({name + ".weight", {x.shape.channels}, Parameter::Init::ones}),
      static_cast<float>(model.config.number("rms_norm_eps", 1e-6))});
}

}  // namespace

Shape llama_tokens(const Config& config) {
  constexpr std::int64_t kLongestRow = 1 << 17;
  const bool qwen = is_qwen2(config);
  return {
      .kind = ShapeKind::tokens,
      .width = std::min(config.size("max_position_embeddings", qwen ? 32768 : 2048), kLongestRow),
      .vocabulary = config.size("vocab_size", qwen ? 151'936 : 32'000),
      .packed = true};
}

Value llama(Builder& model, const Value& ids) {
  const Config& config = model.config;
  config.require("is_causal", "true");
  config.require("use_sliding_window", "false");
  const std::int64_t size = config.size("hidden_size", 4096);
  const std::int64_t inner = config.size("intermediate_size", is_qwen2(config) ? 22'016 : 11'008);
  const std::int64_t blocks = config.size("num_hidden_layers", 32, kMostBlocks);
  const std::int64_t heads = config.size("num_attention_heads", 32, 1024);
  const std::int64_t key_heads = config.size("num_key_value_heads", heads);
  const std::int64_t head_size = config.size("head_dim", size / heads, 512);
  if (heads % key_heads != 0) config.refuse("num_key_value_heads", "it must divide the heads");
  if (head_size % 2 != 0 || head_size < 2 || head_size > 512)
    config.refuse("num_attention_heads", "a head must have an even size of up to 512");
  const bool bias = !is_qwen2(config) && config.flag("attention_bias", false);
  const bool mlp_bias = !is_qwen2(config) && config.flag("mlp_bias", false);

  const ParameterRef table = model.normal("model.embed_tokens.weight", {ids.shape.vocabulary, size},
                                          config.token("pad_token_id", -1, ids.shape.vocabulary));
  const ParameterRef turns = model.declare({.name = "rotary_table",
                                            .shape = {ids.shape.width, head_size},
                                            .values = std::make_shared<const std::vector<float>>(
                                                rotary_table(config, ids.shape.width, head_size)),
                                            .role = Parameter::Role::constant});
  const Value places = model.graph.add(graph::TokenPart{.ids = ids, .vocabulary = ids.shape.width});
  Value x =
      model.describe("model.embed_tokens", "words", model.graph.add(graph::Embedding{ids, table}));
  for (std::int64_t i = 0; i < blocks; ++i) {
    const std::string block = fmt::format("model.layers.{}.", i);
    Value y = rms_norm(model, block + "input_layernorm", x);
    const auto project = [&](const char* name, std::int64_t count) {
      return model.block_linear(block + "self_attn." + name, y, count * head_size,
                                bias || is_qwen2(config));
    };
    const Value q = model.graph.add(graph::Rotary{project("q_proj", heads), places, turns});
    const Value k = model.graph.add(graph::Rotary{project("k_proj", key_heads), places, turns});
    y = model.graph.add(graph::Attention{q, k, project("v_proj", key_heads), heads,
                                         config.rate("attention_dropout", 0),
                                         model.graph.next_random_stream(), /*causal=*/true});
    x = model.add(model.block_linear(block + "self_attn.o_proj", y, size, bias), x);

    y = rms_norm(model, block + "post_attention_layernorm", x);
    const Value gate =
        model.activate(model.block_linear(block + "mlp.gate_proj", y, inner, mlp_bias),
                       model.activation("hidden_act", "silu"));
    y = model.graph.add(
        graph::Multiply{gate, model.block_linear(block + "mlp.up_proj", y, inner, mlp_bias)});
    x = model.add(model.block_linear(block + "mlp.down_proj", y, size, mlp_bias), x);
  }
  x = rms_norm(model, "model.norm", x);
  model.describe("model.layers",
                 fmt::format("{} of {}", pluralize(blocks, "block"), pluralize(heads, "head")), x);
  return model.next_token(x, table, false);
}

}  // namespace gpurun::families
