#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/spec/model_spec.h"
#include "trainer/pretrained/config.h"

namespace gpurun {

/// What a pretrained model is beside its weights. It is all that another host, or a weights file,
/// needs of the model's own files.
struct ModelDescription {
  std::string source;  ///< `ModelFiles::pinned`
  std::string config;  ///< config.json, without the labels.
  /// tokenizer_config.json or preprocessor_config.json; empty if there is none.
  std::string processor;
  std::string tokenizer;  ///< tokenizer.json. It is left out once the data's preprocessing has it.
  std::vector<std::string> fresh;  ///< The parameters that the source has no weights for.
  LoraSpec lora;                   ///< Of rank 0 for none.
  std::string base;  ///< Under LoRA, the `PretrainedModel::identity` of the frozen weights.

  [[nodiscard]] Config read_config() const { return {config, source + "/config.json"}; }
};

[[nodiscard]] std::string write_model_description(const ModelDescription& description);
/// `where` names the text's file in an error.
[[nodiscard]] ModelDescription read_model_description(std::string_view text,
                                                      const std::string& where);

}  // namespace gpurun
