#include "trainer/data/sources/workbook/number_format.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>

#include "common/text/utf8.h"
#include "trainer/data/sources/table/dates.h"
#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

using Shows = NumberFormat::Shows;

/// The code's first section, without its literal text, colours and conditions. An elapsed time's
/// brackets become one '['.
std::string placeholders_of(std::string_view code) {
  std::string kept;
  while (!code.empty() && !code.starts_with(';')) {
    const char first = code.front();
    code.remove_prefix(1);
    if (first == '"' || first == '[') {
      const char closer = first == '"' ? '"' : ']';
      const std::string_view inside = take_while(code, [&](char c) { return c != closer; });
      take(code, closer);
      if (first == '[' && !inside.empty() && inside.find_first_not_of("hms") == std::string::npos)
        kept += '[';
    } else if (first == '\\' || first == '_' || first == '*') {
      code = code.substr(std::min<std::size_t>(1, code.size()));
    } else {
      kept += first;
    }
  }
  return kept;
}

/// Empty if the day is beyond the calendar.
std::string date_of_serial(double days, bool from_1904) {
  // Excel counts a 29 February 1900, which there was not.
  const double of_1970 = from_1904 ? 24'107 : days > 0 && days < 60 ? 25'568 : 25'569;
  return format_time(std::round((days - of_1970) * kDaySeconds * 1000));
}

}  // namespace

NumberFormat NumberFormat::built_in(std::size_t id) {
  const auto among = [&](std::size_t first, std::size_t last) { return id >= first && id <= last; };
  if (among(9, 10) || among(67, 68)) return {Shows::percentage};
  if (id == 46 || id == 79) return {Shows::duration};
  if (among(18, 21) || among(32, 33) || among(45, 47) || among(75, 76) || id == 78 || id == 80)
    return {Shows::time};
  // From 27 on, they are those of East Asia and Thailand.
  if (among(14, 22) || among(27, 36) || among(50, 58) || among(71, 81)) return {Shows::date};
  return {};
}

NumberFormat NumberFormat::of_code(std::string_view code) {
  const std::string lower = folded(code);
  // LibreOffice's, for a boolean that it stores as a number.
  if (lower == R"("true";"true";"false")" || lower == "boolean") return {Shows::boolean};
  const std::string kept = placeholders_of(lower);
  const auto has = [&](const char* any) { return kept.find_first_of(any) != std::string::npos; };
  if (has("[")) return {Shows::duration};
  if (has("%")) return {Shows::percentage};
  // Letters beside the places of digits are a unit, as in "0.0 m"; but "ss.00" has fractions.
  if (kept.starts_with("general") || kept.starts_with("standard") || has("#?") ||
      (has("0") && kept.find("s.0") == std::string::npos)) {
    const bool zeros = kept.size() <= 20 && kept.find_first_not_of('0') == std::string::npos;
    return {.digits = static_cast<std::uint8_t>(zeros ? kept.size() : 0)};
  }
  if (has("dy")) return {Shows::date};
  if (has("hs")) return {Shows::time};
  return {has("m") ? Shows::date : Shows::number};
}

CellType NumberFormat::spell(double value, bool from_1904, std::string& text) const {
  const auto out = std::back_inserter(text);
  if (shows == Shows::boolean) {
    text += spelling_of(value != 0);
    return CellType::text;
  }
  // A formula that copies an empty cell shows this, as "00/01/1900".
  if (shows == Shows::date && value == 0 && !from_1904) return CellType::text;
  // A cell may show just the time of a whole date.
  constexpr double kMostElapsedDays = 4000;
  const bool elapsed = value >= 0 && value < (shows == Shows::date ? 1 : kMostElapsedDays);
  if (shows >= Shows::date && elapsed && !(shows == Shows::date && from_1904 && value == 0)) {
    const std::int64_t milliseconds = std::llround(value * kDaySeconds * 1000);
    const std::int64_t seconds = milliseconds / 1000;
    fmt::format_to(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if (milliseconds % 1000 > 0) fmt::format_to(out, ".{:03}", milliseconds % 1000);
    return CellType::text;
  }
  if (shows == Shows::date || (shows == Shows::time && value > 0)) {
    if (const std::string date = date_of_serial(value, from_1904); !date.empty()) {
      text += date;
      return CellType::text;
    }
  }
  if (digits > 1 && value >= 0 && value < 1e15 && value == std::floor(value)) {
    fmt::format_to(out, "{:0{}}", static_cast<std::int64_t>(value), int{digits});
  } else {
    fmt::format_to(out, "{}", value);
  }
  return shows == Shows::percentage ? CellType::percentage : CellType::number;
}

}  // namespace gpurun
