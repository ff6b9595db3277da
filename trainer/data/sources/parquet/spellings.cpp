#include "trainer/data/sources/parquet/spellings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

/// SQL's remainder has the sign of the value, and this one is never negative.
std::string remainder_of(const std::string& value, std::int64_t divisor) {
  return fmt::format("(({0} % {1} + {1}) % {1})", value, divisor);
}

std::string quotient_of(const std::string& value, std::int64_t divisor) {
  return fmt::format("(({} - {}) // {})", value, remainder_of(value, divisor), divisor);
}

std::string after_1970(const std::string& count, std::string_view unit, std::string_view format) {
  return fmt::format("strftime(TIMESTAMP '1970-01-01' + ({}) * INTERVAL 1 {}, '{}')", count, unit,
                     format);
}

}  // namespace

std::string spell_value(const std::string& value, std::string_view type) {
  // Old writers do not mark their text.
  if (type == "BLOB") return fmt::format("try(decode({}))", value);
  if (type == "TIMESTAMP WITH TIME ZONE")
    return fmt::format("make_timestamp(epoch_us({}))::VARCHAR || '+00:00'", value);
  if (type.starts_with("TIMESTAMP") && !type.ends_with(']'))
    return fmt::format("regexp_replace({}::VARCHAR, ' 00:00:00$', '')", value);
  return value;
}

std::string spell_duration(const std::string& value, std::int64_t ticks) {
  const std::int64_t day = 86'400 * ticks;
  constexpr std::int64_t kMicroseconds = 1'000'000;
  const std::string clock = fmt::format(
      "make_timestamp({} {} {})::TIME::VARCHAR", remainder_of(value, day),
      ticks > kMicroseconds ? "//" : "*", std::max(ticks / kMicroseconds, kMicroseconds / ticks));
  return fmt::format("{} || if({} < 0, ' days +', ' days ') || {}", quotient_of(value, day), value,
                     clock);
}

std::string spell_period(const std::string& value, std::string_view type) {
  take(type, "period[");
  take_digits(type);  // An ordinal counts single units, however many a period has.
  const std::string_view unit = take_while(type, is_letter);
  // pandas stores the least number for a gap.
  const std::string ordinal = fmt::format("nullif({}, -9223372036854775807 - 1)", value);
  if (unit == "Y" || unit == "A") return fmt::format("1970 + {}", ordinal);
  if (unit == "Q")
    return fmt::format("(1970 + {}) || 'Q' || (1 + {})", quotient_of(ordinal, 4),
                       remainder_of(ordinal, 4));
  if (unit == "M") return after_1970(ordinal, "MONTH", "%Y-%m");
  if (unit == "D") return after_1970(ordinal, "DAY", "%Y-%m-%d");
  if (unit == "h" || unit == "H") return after_1970(ordinal, "HOUR", "%Y-%m-%d %H:%M");
  if (unit == "min" || unit == "T") return after_1970(ordinal, "MINUTE", "%Y-%m-%d %H:%M");
  if (unit == "s" || unit == "S") return after_1970(ordinal, "SECOND", "%Y-%m-%d %H:%M:%S");
  constexpr auto kLastDays = std::to_array<std::string_view>(
      {"-SUN]", "-MON]", "-TUE]", "-WED]", "-THU]", "-FRI]", "-SAT]"});
  const auto* last_day = std::ranges::find(kLastDays, type);
  if (unit != "W" || last_day == kLastDays.end()) return {};
  // The week 1 of those that end on a Sunday ends on 1970-01-04.
  const std::string last = fmt::format("7 * {} - 4 + {}", ordinal, last_day - kLastDays.begin());
  return fmt::format("{} || '/' || {}", after_1970(last + " - 6", "DAY", "%Y-%m-%d"),
                     after_1970(last, "DAY", "%Y-%m-%d"));
}

}  // namespace gpurun
