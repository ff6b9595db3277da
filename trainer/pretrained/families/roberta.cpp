#include "trainer/pretrained/families/bert.h"
#include "trainer/pretrained/families/family.h"

namespace gpurun::families {
namespace {

std::int64_t roberta_padding(const Config& config) {
  const std::int64_t id = config.token(
      "pad_token_id", 1, std::min(config.size("vocab_size", 50265), positions_in(config) - 1));
  if (id < 0) config.refuse("pad_token_id", "the positions are counted from it");
  return id;
}

}  // namespace

Shape roberta_tokens(const Config& config) {
  return {.kind = ShapeKind::tokens,
          .width = positions_in(config) - roberta_padding(config) - 1,
          .vocabulary = config.size("vocab_size", 50265),
          .packed = true};
}

Value roberta(Builder& model, const Value& ids) {
  const float dropout = classifier_dropout(model.config);
  Value x = bert_backbone(model, "roberta.", ids, roberta_padding(model.config), true);
  x = model.linear("classifier.dense", model.dropout(x, dropout), x.shape.channels);
  return model.output("classifier.out_proj",
                      model.dropout(model.activate(x, Activation::tanh), dropout));
}

}  // namespace gpurun::families
