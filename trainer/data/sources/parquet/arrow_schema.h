#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace gpurun {

/// Parquet has no type for durations, so Arrow's writers (pandas, Polars, R) store whole numbers,
/// and their unit in a schema of their own. For each column of that: its ticks in a second, or 0 if
/// it is no duration. A damaged schema may give any of those.
[[nodiscard]] std::vector<std::int64_t> duration_units(std::string_view message);

}  // namespace gpurun
