#include "trainer/pretrained/families/bert.h"

#include "trainer/graph/ops/token_part.h"
#include "trainer/pretrained/families/encoder_block.h"
#include "trainer/pretrained/families/family.h"

namespace gpurun::families {

std::int64_t positions_in(const Config& config) {
  constexpr std::int64_t kMostPositions = 1 << 17;  // As many as attention's dropout tells apart.
  return config.size("max_position_embeddings", 512, kMostPositions);
}

Shape bert_tokens(const Config& config) {
  return {.kind = ShapeKind::tokens,
          .width = positions_in(config),
          .vocabulary = config.size("vocab_size", 30522),
          .packed = true};
}

float classifier_dropout(const Config& config) {
  return config.rate("classifier_dropout", config.rate("hidden_dropout_prob", 0.1F));
}

Value bert_backbone(Builder& model, const std::string& base, const Value& ids,
                    std::int64_t padding_id, bool counts_from_padding) {
  using Part = graph::TokenPart::Part;
  const Config& config = model.config;
  config.require("position_embedding_type", R"("absolute")");
  config.require("is_decoder", "false");
  config.require("add_cross_attention", "false");
  const std::int64_t size = config.size("hidden_size", 768);
  const EncoderBlock block = usual_block(model, size, 0.1F, 1e-12);

  const std::string name = base + "embeddings";
  const std::int64_t unused_position = counts_from_padding ? padding_id : -1;
  const std::int64_t kinds = config.size("type_vocab_size", 2);
  const Value places =
      model.graph.add(graph::TokenPart{ids, Part::position, positions_in(config), unused_position});
  const Part type = kinds > 1 && model.token_types ? Part::mark : Part::zero;
  const Value marks = model.graph.add(graph::TokenPart{ids, type, kinds});
  const Value words = model.embed(name + ".word_embeddings", ids, size, padding_id);
  const Value positions = model.embed(name + ".position_embeddings", places, size, unused_position);
  const Value types = model.embed(name + ".token_type_embeddings", marks, size);
  Value x = model.layer_norm(name + ".LayerNorm", model.add(model.add(words, types), positions),
                             block.epsilon);
  x = model.describe(name, "words, positions and types",
                     model.dropout(x, block.projection_dropout));
  return encoder(model, base + "encoder.layer", config.size("num_hidden_layers", 12, kMostBlocks),
                 block, x, Read::first_token);
}

Value bert(Builder& model, const Value& ids) {
  const std::int64_t padding_id = model.config.token("pad_token_id", 0, ids.shape.vocabulary);
  Value x = bert_backbone(model, "bert.", ids, padding_id, false);
  x = model.activate(model.linear("bert.pooler.dense", x, x.shape.channels), Activation::tanh);
  model.describe("bert.pooler", "dense, tanh", x);
  return model.output("classifier", model.dropout(x, classifier_dropout(model.config)));
}

}  // namespace gpurun::families
