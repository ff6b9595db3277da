#pragma once

#include <map>
#include <string>
#include <string_view>

namespace gpurun {

/// Reads a `model.safetensors.index.json`: by each tensor's name, the shard that holds it. That is
/// a safetensors file within the model. `where` names the index in errors.
[[nodiscard]] std::map<std::string, std::string> read_weights_index(std::string_view text,
                                                                    const std::string& where);

}  // namespace gpurun
