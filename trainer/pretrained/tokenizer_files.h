#pragma once

#include <cstdint>
#include <string>

#include "trainer/pretrained/model_description.h"

namespace gpurun {

class ModelFiles;
struct PretrainedInput;
class SubwordTokenizer;

/// Sets the `tokenizer` and the `processor` of a text model. Where transformers would let
/// tokenizer_config.json overrule tokenizer.json, so does this.
void fetch_tokenizer(ModelFiles& files, ModelDescription& description, bool causal);

/// Whether transformers hands the model the tokens' types. If not, all count as type 0.
[[nodiscard]] bool gives_token_types(const ModelDescription& description);

/// Makes `input` that of a language model, with its template and its special tokens.
void read_chat_settings(const ModelDescription& description, PretrainedInput& input);

/// A tokenizer_config.json under which transformers uses the tokenizer.json beside it as it is.
[[nodiscard]] std::string write_tokenizer_config(const ModelDescription& description,
                                                 const SubwordTokenizer& tokenizer,
                                                 std::int64_t length, bool token_types);

}  // namespace gpurun
