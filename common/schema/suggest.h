#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpurun::schema {

/// The name that `typed` is most likely a slip for, or another tool's word for; empty if none is.
[[nodiscard]] std::string nearest_name(std::string_view typed,
                                       const std::vector<std::string>& names);

}  // namespace gpurun::schema
