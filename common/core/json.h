#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace gpurun {

/// JSON that keeps its keys in the order written. Sources that use it include <nlohmann/json.hpp>;
/// headers do not, because it is slow to compile.
using Json = nlohmann::ordered_json;

inline constexpr int kMostJsonLevels = 16;
/// In each part of the description of a model that its weights file carries.
inline constexpr std::int64_t kMostCardValues = 8'000'000;

/// Whether JSON text has at most `kMostJsonLevels` levels and `most_values` values. A parsed value
/// takes dozens of times its bytes, so text from a file is measured first. It need not be valid.
[[nodiscard]] bool json_is_bounded(std::string_view text, std::int64_t most_values);

}  // namespace gpurun
