#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace gpurun {

/// A log's last lines, to follow the cause of a failure; empty if it has none.
[[nodiscard]] std::string quote_log(std::string_view log, std::size_t most_lines);

}  // namespace gpurun
