#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gpurun {

/// For a message: "a, b and 12 more".
[[nodiscard]] std::string first_few(const std::vector<std::string>& entries, std::size_t most = 4);

/// For lists that the user will want to see whole.
inline constexpr std::size_t kLongList = 12;

}  // namespace gpurun
