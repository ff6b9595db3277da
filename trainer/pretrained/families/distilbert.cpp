#include "trainer/graph/ops/token_part.h"
#include "trainer/pretrained/families/bert.h"
#include "trainer/pretrained/families/encoder_block.h"
#include "trainer/pretrained/families/family.h"

namespace gpurun::families {

Value distilbert(Builder& model, const Value& ids) {
  const Config& config = model.config;
  const std::int64_t size = config.size("dim", 768);
  const float dropout = config.rate("dropout", 0.1F);
  const EncoderBlock block{
      .names = {"attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin",
                "sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"},
      .heads = heads_in(config, "n_heads", size),
      .inner_size = config.size("hidden_dim", 3072),
      .activation = model.activation("activation", "gelu"),
      .attention_dropout = config.rate("attention_dropout", 0.1F),
      .feed_forward_dropout = dropout};

  const std::string name = "distilbert.embeddings";
  const Value places =
      model.graph.add(graph::TokenPart{.ids = ids, .vocabulary = positions_in(config)});
  Value x = model.embed(name + ".word_embeddings", ids, size,
                        config.token("pad_token_id", 0, ids.shape.vocabulary));
  x = model.add(x, model.embed(name + ".position_embeddings", places, size));
  x = model.dropout(model.layer_norm(name + ".LayerNorm", x, block.epsilon), dropout);
  model.describe(name, "words and positions", x);
  x = encoder(model, "distilbert.transformer.layer", config.size("n_layers", 6, kMostBlocks), block,
              x, Read::first_token);

  x = model.activate(model.linear("pre_classifier", x, size), Activation::relu);
  return model.output("classifier", model.dropout(x, config.rate("seq_classif_dropout", 0.2F)));
}

}  // namespace gpurun::families
