#pragma once

#include <cstdint>
#include <string>

namespace gpurun {

/// "512 B", "1.5 MiB"
[[nodiscard]] std::string format_bytes(std::int64_t bytes);
/// "16,281"
[[nodiscard]] std::string format_count(std::int64_t count);

}  // namespace gpurun
