#include "trainer/pretrained/model_description.h"

#include <nlohmann/json.hpp>

#include "common/core/error.h"

namespace gpurun {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoraSpec, rank, alpha, dropout, targets)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ModelDescription, source, config, processor,
                                                tokenizer, fresh, lora, base)

std::string write_model_description(const ModelDescription& description) {
  return nlohmann::json(description).dump(-1, ' ', false, Json::error_handler_t::replace);
}

ModelDescription read_model_description(std::string_view text, const std::string& where) {
  try {
    if (json_is_bounded(text, kMostCardValues)) return nlohmann::json::parse(text);
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): refused below.
  }
  throw Error({Fault::invalid_data, where, "its description of the pretrained model is damaged",
               "copy the file again from its run folder"});
}

}  // namespace gpurun
