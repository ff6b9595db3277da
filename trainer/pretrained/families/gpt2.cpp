#include <fmt/core.h>

#include <cmath>

#include "common/core/units.h"
#include "trainer/graph/ops/attention.h"
#include "trainer/graph/ops/embedding.h"
#include "trainer/graph/ops/token_part.h"
#include "trainer/pretrained/families/encoder_block.h"
#include "trainer/pretrained/families/family.h"

namespace gpurun::families {

Shape gpt2_tokens(const Config& config) {
  return {.kind = ShapeKind::tokens,
          .width = config.size("n_positions", 1024, 1 << 17),
          .vocabulary = config.size("vocab_size", 50257),
          .packed = true};
}

Value gpt2(Builder& model, const Value& ids) {
  const Config& config = model.config;
  config.require("is_causal", "true");
  config.require("scale_attn_weights", "true");
  config.require("scale_attn_by_inverse_layer_idx", "false");
  config.require("add_cross_attention", "false");
  const std::int64_t size = config.size("n_embd", 768);
  const std::int64_t heads = heads_in(config, "n_head", size);
  const std::int64_t blocks = config.size("n_layer", 12, kMostBlocks);
  const double epsilon = config.number("layer_norm_epsilon", 1e-5);
  const float dropout = config.rate("resid_pdrop", 0.1F);
  const float small = 1 / std::sqrt(2 * static_cast<float>(blocks));

  const ParameterRef table = model.normal("transformer.wte.weight", {ids.shape.vocabulary, size});
  const Value places =
      model.graph.add(graph::TokenPart{.ids = ids, .vocabulary = gpt2_tokens(config).width});
  Value x = model.graph.add(graph::Embedding{ids, table});
  x = model.dropout(model.add(x, model.embed("transformer.wpe", places, size)),
                    config.rate("embd_pdrop", 0.1F));
  model.describe("transformer.wte", "words and positions", x);
  for (std::int64_t i = 0; i < blocks; ++i) {
    const std::string block = fmt::format("transformer.h.{}.", i);
    const auto linear = [&](const char* name, const Value& y, std::int64_t units, float gain) {
      return model.block_linear(block + name, y, units, true, /*transposed=*/true, gain);
    };
    Value y = linear("attn.c_attn", model.layer_norm(block + "ln_1", x, epsilon), 3 * size, 1);
    y = model.graph.add(graph::Attention{y, y, y, heads, config.rate("attn_pdrop", 0.1F),
                                         model.graph.next_random_stream(), /*causal=*/true});
    x = model.add(model.dropout(linear("attn.c_proj", y, size, small), dropout), x);
    y = linear("mlp.c_fc", model.layer_norm(block + "ln_2", x, epsilon),
               config.size("n_inner", 4 * size), 1);
    y = model.activate(y, model.activation("activation_function", "gelu_new"));
    x = model.add(model.dropout(linear("mlp.c_proj", y, size, small), dropout), x);
  }
  x = model.layer_norm("transformer.ln_f", x, epsilon);
  model.describe("transformer.h",
                 fmt::format("{} of {}", pluralize(blocks, "block"), pluralize(heads, "head")), x);
  return model.next_token(x, table, true);
}

}  // namespace gpurun::families
