#pragma once

#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "common/spec/data_spec.h"

namespace gpurun {

inline constexpr double kDaySeconds = 86'400;
/// The `ParsedTime::zone` of a duration, or a time of day, that has its seconds.
inline constexpr std::string_view kDurationZone = "h:m:s";

/// A date, a time of day, or both, in seconds since 1970 by the clock on the wall; or a duration.
struct ParsedTime {
  /// By `DateOrder`; NaN where the cell is no date in that order.
  std::array<double, 3> seconds = {NAN, NAN, NAN};
  bool needs_order = false;  ///< If not, the three are equal.
  bool dotted = false;       ///< As "01.02.2024", which nearly always has the day first.
  bool partial = false;      ///< A month or a time alone.
  /// Times can be compared only if they have the same: "UTC" where `offset` leads there, the name
  /// of a zone that is not known, or "no zone"; for a time alone "h:m:s" or "m:s". Empty fits any.
  std::string_view zone;
  double offset = 0;    ///< By which the clock is ahead of UTC.
  double fraction = 0;  ///< Of a second, which `seconds` are without.

  [[nodiscard]] double in(DateOrder order) const { return seconds[static_cast<int>(order)]; }
  [[nodiscard]] bool fits(DateOrder order) const { return !std::isnan(in(order)); }
  /// As "01/02/2024" is.
  [[nodiscard]] bool is_ambiguous() const {
    return std::abs(in(DateOrder::day_month_year)-in(DateOrder::month_day_year)) > 0;
  }
};

/// "2024-01-31", "31.01.2024", "1/31/24", "31 Jan 2024" or "January 31st, 2024", with or without a
/// weekday and a time; or "2024-01", "Jan 2024", "9:30 PM", "39:52", "2 days 09:30:00".
[[nodiscard]] std::optional<ParsedTime> parse_time(std::string_view cell);
/// The time that a number stands for: a spreadsheet's day, 20240131, or Unix seconds or
/// milliseconds. NaN if it is none of them.
[[nodiscard]] double time_of_number(double number);

/// "2024-01-31 09:30:00.250" for milliseconds since 1970, without the parts that are 0 at its end.
/// Empty beyond the years 1 to 9999.
[[nodiscard]] std::string format_time(double milliseconds);
/// For messages: "2024-01-31"
[[nodiscard]] std::string format_date(double seconds);
/// For messages: "day first"
[[nodiscard]] std::string_view describe(DateOrder order);

}  // namespace gpurun
