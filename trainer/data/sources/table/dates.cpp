#include "trainer/data/sources/table/dates.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

/// English, German, French, Spanish
constexpr auto kMonths = std::to_array<std::string_view>(
    {"january",  "february",  "march",      "april",    "may",       "june",     "july",
     "august",   "september", "october",    "november", "december",  "januar",   "februar",
     "märz",     "april",     "mai",        "juni",     "juli",      "august",   "september",
     "oktober",  "november",  "dezember",   "janvier",  "février",   "mars",     "avril",
     "mai",      "juin",      "juillet",    "août",     "septembre", "octobre",  "novembre",
     "décembre", "enero",     "febrero",    "marzo",    "abril",     "mayo",     "junio",
     "julio",    "agosto",    "septiembre", "octubre",  "noviembre", "diciembre"});
constexpr auto kWeekdays = std::to_array<std::string_view>(
    {"monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"});
constexpr auto kOrdinals = std::to_array<std::string_view>({"st", "nd", "rd", "th"});
constexpr std::size_t kIsoDateSize = 10;

int digits_value(std::string_view digits) {
  int value = 0;
  for (const char digit : digits) value = value * 10 + (digit - '0');
  return value;
}

bool is_small(std::string_view digits) { return digits.size() == 1 || digits.size() == 2; }

/// -1 unless there are two or four digits.
int year_of(std::string_view digits) {
  if (digits.size() != 2) return digits.size() == 4 ? digits_value(digits) : -1;
  return digits_value(digits) + (digits_value(digits) < 50 ? 2000 : 1900);
}

double seconds_of(int year, int month, int day) {
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (year < 0 || !date.ok()) return NAN;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) * kDaySeconds;
}

ParsedTime fixed(double seconds, bool partial = false) {
  return {.seconds = {seconds, seconds, seconds}, .partial = partial};
}

void take_gap(std::string_view& text) {
  take_while(text, [](char c) { return c == ' ' || c == ',' || c == '.' || c == '-' || c == '/'; });
  take(text, "de ");
}

/// Takes a name, or three or more of its first letters, and gives its index; else -1.
int take_name(std::string_view& text, std::span<const std::string_view> names) {
  std::string_view rest = text;
  const std::string_view word = take_while(rest, is_letter);
  if (word.size() < 3) return -1;
  const auto found = std::ranges::find_if(
      names, [&](std::string_view name) { return is_spelled(word, name.substr(0, word.size())); });
  if (found == names.end()) return -1;
  text = rest;
  take_gap(text);
  return static_cast<int>(found - names.begin());
}

/// 0 if there is none.
int take_month(std::string_view& text) { return take_name(text, kMonths) % 12 + 1; }

char take_separator(std::string_view& text) {
  const char mark = text.empty() ? '\0' : text.front();
  return (mark == '-' || mark == '/' || mark == '.') && take(text, mark) ? mark : '\0';
}

ParsedTime take_after_year(std::string_view& text, int year) {
  if (take(text, "年")) {
    const std::string_view month = take_digits(text);
    const std::string_view day = take(text, "月") ? take_digits(text) : "";
    if (!is_small(month) || !is_small(day) || !take(text, "日")) return {};
    return fixed(seconds_of(year, digits_value(month), digits_value(day)));
  }
  const char mark = take_separator(text);
  if (mark == '\0') return {};
  const std::string_view digits = take_digits(text);
  if (digits.size() == 2 && text.empty() && mark != '.') {
    return fixed(seconds_of(year, digits_value(digits), 1), true);
  }
  if (!digits.empty() && (!is_small(digits) || !take(text, mark))) return {};
  const int month = digits.empty() ? take_month(text) : digits_value(digits);
  const std::string_view day = take_digits(text);
  return is_small(day) ? fixed(seconds_of(year, month, digits_value(day))) : ParsedTime{};
}

ParsedTime take_after_small(std::string_view& text, std::string_view first) {
  std::string_view rest = text;
  take_any(rest, kOrdinals);
  take_gap(rest);
  if (const int month = take_month(rest); month > 0) {
    text = rest;
    return fixed(seconds_of(year_of(take_digits(text)), month, digits_value(first)));
  }
  const char mark = take_separator(text);
  const std::string_view second = take_digits(text);
  if (mark == '\0' || !is_small(second) || !take(text, mark)) return {};
  const std::string_view third = take_digits(text);
  // "1.2.24" is rather a version, and "1-2-24" a code.
  if (third.size() == 2 && mark != '/' && first.size() + second.size() != 4) return {};
  if (third.size() != 2 && third.size() != 4) return {};
  const int year = year_of(third);
  return {.seconds = {third.size() == 2
                          ? seconds_of(year_of(first), digits_value(second), digits_value(third))
                          : NAN,
                      seconds_of(year, digits_value(second), digits_value(first)),
                      seconds_of(year, digits_value(first), digits_value(second))},
          .needs_order = true,
          .dotted = mark == '.'};
}

ParsedTime take_date(std::string_view& text) {
  take_name(text, kWeekdays);
  const std::string_view first = take_digits(text);
  if (first.size() == 4) return take_after_year(text, digits_value(first));
  if (!first.empty()) return is_small(first) ? take_after_small(text, first) : ParsedTime{};
  const int month = take_month(text);
  const std::string_view day = take_digits(text);
  if (day.size() == 4 && text.empty()) return fixed(seconds_of(digits_value(day), month, 1), true);
  if (month == 0 || !is_small(day)) return {};
  take_any(text, kOrdinals);
  take_gap(text);
  return fixed(seconds_of(year_of(take_digits(text)), month, digits_value(day)));
}

void take_time_zone(std::string_view& text, ParsedTime& time) {
  // Those that mean one thing. CST, IST and BST do not.
  static constexpr std::pair<std::string_view, int> kZones[] = {
      {"z", 0},   {"utc", 0},  {"gmt", 0},  {"cet", 1},  {"cest", 2}, {"eet", 2},  {"eest", 3},
      {"jst", 9}, {"est", -5}, {"edt", -4}, {"mst", -7}, {"mdt", -6}, {"pst", -8}, {"pdt", -7}};
  const std::string_view name =
      trim(take_while(text, [](char c) { return is_letter(c) || c == ' '; }));
  const auto* known =
      std::ranges::find_if(kZones, [&](auto zone) { return is_spelled(name, zone.first); });
  time.zone = name.empty() ? "no zone" : known == std::end(kZones) ? name : "UTC";
  if (known != std::end(kZones)) time.offset = known->second * 3600;
  const double sign = text.starts_with('-') ? -1 : 1;
  if (!take(text, '+') && !take(text, '-')) return;
  const std::string_view digits = take_digits(text).substr(0, 4);
  const int hours = digits_value(digits) / (digits.size() > 2 ? 100 : 1);
  const int minutes = digits_value(take(text, ':')     ? take_digits(text).substr(0, 2)
                                   : digits.size() > 2 ? digits.substr(digits.size() - 2)
                                                       : "");
  time.zone = "UTC";
  time.offset = sign * (hours * 3600 + minutes * 60);
}

/// Applies an "AM" or "PM", if one follows. False if the hour cannot have one.
bool take_half_of_day(std::string_view& text, int& hour) {
  if (!take(text, ' ')) take(text, "\u202f");
  std::string_view rest = text;
  const std::string_view word = take_while(rest, [](char c) { return is_letter(c) || c == '.'; });
  const bool afternoon = is_spelled(word, "pm") || is_spelled(word, "p.m.");
  if (!afternoon && !is_spelled(word, "am") && !is_spelled(word, "a.m.")) return true;
  if (hour > 12) return false;
  hour = hour % 12 + (afternoon ? 12 : 0);
  text = rest;
  return true;
}

/// Adds the time that is all of `text` to `time`, or else NaN. Without a date it may pass a day.
void add_clock(std::string_view text, ParsedTime& time) {
  const std::string_view hours = take_digits(text);
  bool fits =
      time.partial ? hours.size() <= 5 && !hours.empty() && text.starts_with(':') : is_small(hours);
  int hour = fits ? digits_value(hours) : 0;
  int seconds = 0;
  for (const int unit : {60, 1}) {
    if (!take(text, ':')) break;
    const std::string_view digits = take_digits(text);
    fits = fits && digits.size() == 2 && digits_value(digits) <= (unit == 1 ? 60 : 59);
    seconds += fits ? unit * digits_value(digits) : 0;
    if (take(text, '.') || take(text, ',')) {
      const std::string_view decimals = take_digits(text).substr(0, 9);
      time.fraction = unit * digits_value(decimals) / std::pow(10, decimals.size());
    }
    time.zone = unit == 1 ? kDurationZone : hour > 24 ? "m:s" : "";
  }
  fits = take_half_of_day(text, hour) && fits;
  if (!time.partial) take_time_zone(text, time);
  seconds += hour * 3600;
  fits = fits && text.empty() && (time.partial || seconds <= kDaySeconds);
  for (double& since_1970 : time.seconds) since_1970 += fits ? static_cast<double>(seconds) : NAN;
}

/// Whether `text` starts as "2024-01-31" does. Large tables mostly write their dates so.
bool starts_with_iso_date(std::string_view text) {
  if (text.size() < kIsoDateSize || text[4] != '-' || text[7] != '-') return false;
  unsigned largest = 0;
  for (const std::size_t at : {0, 1, 2, 3, 5, 6, 8, 9}) {
    largest = std::max(largest, static_cast<unsigned>(text[at] - '0'));
  }
  return largest <= 9 && (text.size() == kIsoDateSize || !is_digit(text[kIsoDateSize]));
}

ParsedTime take_iso_date(std::string_view& text) {
  const auto two = [date = text.data()](int at) {
    return (date[at] - '0') * 10 + date[at + 1] - '0';
  };
  text.remove_prefix(kIsoDateSize);
  return fixed(seconds_of(two(0) * 100 + two(2), two(5), two(8)));
}

}  // namespace

std::optional<ParsedTime> parse_time(std::string_view cell) {
  ParsedTime time;
  std::string_view rest = cell;
  const double sign = take(rest, '-') ? -1 : 1;
  const std::string_view first = take_digits(rest);
  if (sign > 0 && rest.starts_with(':')) {
    time = fixed(0, true);
    add_clock(cell, time);
  } else if (first.size() <= 5 &&
             (take(rest, " days ") || take(rest, " day, ") || take(rest, " days, "))) {
    time = fixed(sign * digits_value(first) * kDaySeconds, true);
    take(rest, '+');  // As in pandas' "-1 days +23:00:00".
    add_clock(rest, time);
  } else {
    time = starts_with_iso_date(cell) ? take_iso_date(cell) : take_date(cell);
    if (!cell.empty()) {
      if (!take(cell, 'T') &&
          take_while(cell, [](char c) { return c == ' ' || c == ','; }).empty()) {
        return std::nullopt;
      }
      take(cell, "at ");
      add_clock(cell, time);
    }
  }
  if (std::ranges::all_of(time.seconds, [](double seconds) { return std::isnan(seconds); })) {
    return std::nullopt;
  }
  return time;
}

double time_of_number(double number) {
  constexpr double kDayOf1970 = 25'569;
  if (number >= 1e4 && number < 1e5) return std::round((number - kDayOf1970) * kDaySeconds);
  if (number >= 1e7 && number < 1e8) {
    const auto digits = static_cast<int>(number);
    return seconds_of(digits / 10'000, digits / 100 % 100, digits % 100);
  }
  if (number >= 1e8 && number < 1e10) return std::floor(number);
  return number >= 1e11 && number < 1e13 ? std::floor(number / 1000) : NAN;
}

std::string format_date(double seconds) {
  const std::chrono::year_month_day date(
      std::chrono::sys_days(std::chrono::days(std::llround(std::floor(seconds / kDaySeconds)))));
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

std::string format_time(double milliseconds) {
  const double seconds = std::floor(milliseconds / 1000);
  if (!std::isfinite(seconds) || seconds < -62'135'596'800 || seconds >= 253'402'300'800) return {};
  std::string text = format_date(seconds);
  const auto of_day = static_cast<int>(seconds - std::floor(seconds / kDaySeconds) * kDaySeconds);
  const auto fraction = static_cast<int>(milliseconds - seconds * 1000);
  if (of_day > 0 || fraction > 0)
    text += fmt::format(" {:02}:{:02}:{:02}", of_day / 3600, of_day / 60 % 60, of_day % 60);
  return fraction > 0 ? fmt::format("{}.{:03}", text, fraction) : text;
}

std::string_view describe(DateOrder order) {
  if (order == DateOrder::year_month_day) return "year first";
  return order == DateOrder::day_month_year ? "day first" : "month first";
}

}  // namespace gpurun
