#pragma once

#include <string>
#include <string_view>

namespace gpurun {

/// In `pattern`, `*` stands for any text. Nothing else is special, since the names of columns hold
/// brackets and question marks.
[[nodiscard]] bool matches_wildcard(std::string_view pattern, const std::string& name);

}  // namespace gpurun
