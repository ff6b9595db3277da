#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gpurun {

/// "512 B", "1.5 MiB"
[[nodiscard]] std::string format_bytes(std::int64_t bytes);
/// "16,281"
[[nodiscard]] std::string format_count(std::int64_t count);
/// "1 row", "1,200 rows"
[[nodiscard]] std::string pluralize(std::int64_t count, std::string_view noun);

}  // namespace gpurun
