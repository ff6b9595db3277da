#pragma once

#include <cstdint>
#include <string>
#include <string_view>

// The SQL that spells a stored `value` as pandas does in CSV.
namespace gpurun {

/// `type` is as DuckDB names it.
[[nodiscard]] std::string spell_value(const std::string& value, std::string_view type);
/// "2 days 09:30:00", for a number of which so many `ticks` are a second.
[[nodiscard]] std::string spell_duration(const std::string& value, std::int64_t ticks);
/// "2024-01" for the ordinal of a `type` such as "period[M]". Empty if that is not known.
[[nodiscard]] std::string spell_period(const std::string& value, std::string_view type);

}  // namespace gpurun
