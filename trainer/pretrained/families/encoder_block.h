#pragma once

#include <cstdint>
#include <string>

#include "trainer/pretrained/families/builder.h"

namespace gpurun::families {

/// A transformer's block: attention, then a feed-forward network, each with a residual and a norm.
struct EncoderBlock {
  /// Of its modules. These are BERT's.
  struct Names {
    std::string query = "attention.self.query", key = "attention.self.key",
                value = "attention.self.value";
    std::string mixed = "attention.output.dense";
    std::string attention_norm = "attention.output.LayerNorm";
    std::string up = "intermediate.dense", down = "output.dense";
    std::string feed_forward_norm = "output.LayerNorm";
    std::string attention_scale, feed_forward_scale;  ///< Of a layer scale, if there is one.
  };

  Names names;
  std::int64_t heads = 1;
  std::int64_t inner_size = 1;
  Activation activation = Activation::gelu;
  double epsilon = 1e-12;
  float attention_dropout = 0, projection_dropout = 0, feed_forward_dropout = 0;
  bool norms_first = false;  ///< Each norm comes before its part, and not after the residual.
  bool projection_bias = true;
};

/// The number of heads under `key`, which must divide `size`.
[[nodiscard]] std::int64_t heads_in(const Config& config, const char* key, std::int64_t size);
/// The settings that most families name as BERT does, with its defaults but for those given.
[[nodiscard]] EncoderBlock usual_block(const Builder& model, std::int64_t size, float dropout,
                                       double epsilon);

/// What the rest of the model reads of the last block.
enum class Read { first_token, all_tokens };
/// `count` such blocks, named `name`.0 and so on. For the first token alone, the result is a
/// vector, and the others end with the last attention.
Value encoder(Builder& model, const std::string& name, std::int64_t count,
              const EncoderBlock& block, Value x, Read read);

}  // namespace gpurun::families
