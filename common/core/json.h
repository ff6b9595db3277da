#pragma once

#include <nlohmann/json_fwd.hpp>

namespace gpurun {

/// JSON that keeps its keys in the order written. Sources that use it include <nlohmann/json.hpp>;
/// headers do not, because it is slow to compile.
using Json = nlohmann::ordered_json;

}  // namespace gpurun
