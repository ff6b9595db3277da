#pragma once

#include <cstdint>
#include <string>

#include "trainer/pretrained/model_description.h"

namespace gpurun {

class ModelFiles;
class SubwordTokenizer;

/// Sets the `tokenizer` and the `processor` of a text model. Where transformers would let
/// tokenizer_config.json overrule tokenizer.json, so does this.
void fetch_tokenizer(ModelFiles& files, ModelDescription& description);

/// Whether transformers hands the model the tokens' types. If not, all count as type 0.
[[nodiscard]] bool gives_token_types(const ModelDescription& description);

/// A tokenizer_config.json under which transformers uses the tokenizer.json beside it as it is.
[[nodiscard]] std::string write_tokenizer_config(const ModelDescription& description,
                                                 const SubwordTokenizer& tokenizer,
                                                 std::int64_t length, bool token_types);

}  // namespace gpurun
