#pragma once

#include <string>
#include <string_view>

namespace gpurun {

/// The text as one word of a shell's command, quoted if it needs to be.
[[nodiscard]] std::string shell_quote(std::string_view text);

}  // namespace gpurun
