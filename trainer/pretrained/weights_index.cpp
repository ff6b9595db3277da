#include "trainer/pretrained/weights_index.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/core/error.h"
#include "common/core/json.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "trainer/pretrained/hub/names.h"

namespace gpurun {

std::map<std::string, std::string> read_weights_index(std::string_view text,
                                                      const std::string& where) {
  constexpr std::int64_t kMostValues = 1'000'000;
  constexpr std::size_t kMostBytes = 100'000'000;
  const auto refusal = [&](const std::string& cause) {
    return Error({Fault::invalid_data, where, cause, "copy or save the model again"});
  };
  if (text.size() > kMostBytes || !json_is_bounded(text, kMostValues)) {
    throw refusal(fmt::format("the index is beyond the limit of 100 MB, {} values and {} levels",
                              format_count(kMostValues), kMostJsonLevels));
  }
  const auto json = nlohmann::json::parse(text, nullptr, false);
  if (json.is_discarded()) throw refusal("the index is not valid JSON");
  const auto listed = json.find("weight_map");
  if (listed == json.end() || !listed->is_object() || listed->empty()) {
    throw refusal("the index has no `weight_map` that lists the tensors");
  }
  std::map<std::string, std::string> shards;
  for (const auto& [tensor, value] : listed->get_ref<const nlohmann::json::object_t&>()) {
    const auto* shard = value.get_ptr<const std::string*>();
    if (shard == nullptr || !hub::is_inner_path(*shard) || !shard->ends_with(".safetensors")) {
      throw refusal(fmt::format("the shard of tensor {} is not a safetensors file within the model",
                                escape(tensor)));
    }
    shards[tensor] = *shard;
  }
  return shards;
}

}  // namespace gpurun
