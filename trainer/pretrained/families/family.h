#pragma once

#include <string_view>

#include "trainer/pretrained/families/builder.h"

namespace gpurun::families {

/// Models that differ only in the numbers of their config.json.
struct Family {
  std::string_view model_type;
  std::string_view base;        ///< What the backbone's names start with, in a model with a head.
  std::string_view classifier;  ///< transformers' class for that model.
  /// The packed tokens that it takes; null for a model of images.
  Shape (*tokens)(const Config&);
  /// From its input to its outputs.
  Value (*build)(Builder&, const Value&);
  /// Over the root of the count of its blocks' parameters, this is a rate that fine-tunes it well.
  double rate_factor;
  bool causal = false;  ///< It is a language model, and `classifier` is its class as that.
};

/// One that is not built, or has a setting that no family has, is refused by name.
[[nodiscard]] const Family& family_of(const Config& config);

// Each family has a file of its own.
Shape bert_tokens(const Config& config);
Shape roberta_tokens(const Config& config);
Value bert(Builder& model, const Value& ids);
Value roberta(Builder& model, const Value& ids);
Value distilbert(Builder& model, const Value& ids);
Shape gpt2_tokens(const Config& config);
Shape llama_tokens(const Config& config);
Value gpt2(Builder& model, const Value& ids);
Value llama(Builder& model, const Value& ids);
Value resnet(Builder& model, const Value& image);
Value timm_resnet(Builder& model, const Value& image);
Value vit(Builder& model, const Value& image);
Value dinov2(Builder& model, const Value& image);

}  // namespace gpurun::families
