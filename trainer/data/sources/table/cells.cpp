#include "trainer/data/sources/table/cells.h"

#include <fmt/core.h>
#include <fnmatch.h>

#include <array>
#include <charconv>
#include <cstdint>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

constexpr auto kSpaces = std::to_array<std::string_view>({" ", "\u00a0", "\u202f", "\u2009"});
constexpr auto kMinuses = std::to_array<std::string_view>({"-", "−", "–"});
constexpr auto kGroupMarks =
    std::to_array<std::string_view>({",", ".", " ", "'", "’", "_", "\u00a0", "\u202f", "\u2009"});
constexpr auto kUnits = std::to_array<std::string_view>(
    {"$",  "%",   "€",   "£",   "‰",   "¥",   "￥",  "₹",   "₩",   "₽", "₺",  "₪",
     "R$", "US$", "USD", "EUR", "GBP", "CHF", "JPY", "Fr.", "kr.", "kr",  "zł", "Kč"});
constexpr std::size_t kLongestUnit = 12;
constexpr std::size_t kLongestNumber = 80;

/// What stands around the digits.
struct Affixes {
  int minuses = 0;
  int open_brackets = 0;
  std::string_view unit;
};

void take_prefix(std::string_view& text, Affixes& found) {
  take(text, '\'');  // With which spreadsheets keep a number as text.
  take(text, '+');
  while (!text.empty() && !is_digit(text.front())) {
    if (!take_any(text, kMinuses).empty()) {
      ++found.minuses;
    } else if (take(text, '(')) {
      ++found.minuses;
      ++found.open_brackets;
    } else if (take_any(text, kSpaces).empty()) {
      if (!found.unit.empty()) return;
      found.unit = take_any(text, kUnits);
      if (found.unit.empty()) return;
    }
  }
}

void take_suffix(std::string_view& text, bool has_fraction, Affixes& found) {
  while (!text.empty()) {
    if (take(text, ')')) {
      --found.open_brackets;
    } else if (has_fraction && take(text, '-')) {  // As ledgers write it; but "3-" is a grade.
      ++found.minuses;
    } else if (take_any(text, kSpaces).empty()) {
      if (!found.unit.empty()) return;
      found.unit = take_any(text, kUnits);
      if (found.unit.empty()) return;
    }
  }
}

/// The digits with all marks between them, and their exponent.
std::string_view take_body(std::string_view& text) {
  const std::string_view whole = text;
  take_digits(text);
  for (std::string_view rest = text;
       !take_any(rest, kGroupMarks).empty() && !take_digits(rest).empty();) {
    text = rest;
  }
  if (std::string_view rest = text;
      text.size() < whole.size() && (take(rest, 'e') || take(rest, 'E'))) {
    if (!take(rest, '-')) take(rest, '+');
    if (!take_digits(rest).empty()) text = rest;
  }
  return whole.substr(0, whole.size() - text.size());
}

/// NaN if `body` is no number with this decimal mark. `shift` is an exponent such as "e-2".
double value_of(std::string_view body, char mark, std::string_view shift) {
  std::array<char, kLongestNumber + 8> plain{};
  char* end = plain.data();
  const auto keep = [&](std::string_view text) { end = std::ranges::copy(text, end).out; };
  const std::string_view first = take_digits(body);
  keep(first);
  const std::string_view separator = body.starts_with(mark) ? "" : take_any(body, kGroupMarks);
  if (!separator.empty()) {
    if (first.empty() || first.size() > 3 || first.starts_with('0')) return NAN;
    for (bool more = true; more;) {
      const std::string_view group = take_digits(body);
      more = take(body, separator);
      // Groups of three, or of two before a last one of three as in India.
      if (group.size() != 3 && (group.size() != 2 || !more || separator != ",")) return NAN;
      keep(group);
    }
  }
  if (take(body, mark)) {
    keep(".");
    keep(take_digits(body));
  }
  const bool exponent = body.starts_with('e') || body.starts_with('E');
  if (!body.empty() && (!exponent || !separator.empty() || !shift.empty())) return NAN;
  keep(body);
  keep(shift);  // A division by 100 would round a second time.
  return number_or_nan({plain.data(), end});
}

bool is_unit(std::string_view text) {
  return !text.empty() && text.size() <= kLongestUnit && is_letter(text.front()) &&
         std::ranges::none_of(text.substr(0, text.size() - 1), is_digit) &&
         (!is_digit(text.back()) || text.ends_with("m2") || text.ends_with("m3"));
}

}  // namespace

double number_or_nan(std::string_view cell) {
  // Up to 15 digits and their power of ten are exact in a double, so one division rounds rightly.
  static constexpr std::array kPowers = {1e0, 1e1, 1e2,  1e3,  1e4,  1e5,  1e6, 1e7,
                                         1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  const char* const end = cell.data() + cell.size();
  if (cell.size() <= kPowers.size()) {
    const bool negative = cell.starts_with('-');
    const char* const start = cell.data() + (negative ? 1 : 0);
    const char* at = start;
    std::int64_t digits = 0;
    const auto take = [&] {
      for (; at != end && *at >= '0' && *at <= '9'; ++at) digits = digits * 10 + (*at - '0');
    };
    take();
    const char* const fraction = at != start && at != end && *at == '.' ? ++at : end;
    take();
    if (at == end && at != start) {
      const double size = static_cast<double>(digits) / kPowers[end - fraction];
      return negative ? -size : size;
    }
  }
  if (cell.starts_with('+') && !cell.starts_with("+-")) cell.remove_prefix(1);
  double value = 0;
  const auto [stop, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  return error == std::errc() && stop == end && std::isfinite(value) ? value : NAN;
}

std::string plain_spelling(std::string_view cell) {
  if (!parse_number(cell)) return normalized(cell);
  if (cell.starts_with('+')) cell.remove_prefix(1);
  const std::size_t last = cell.find_last_not_of('0');
  return std::string(last != std::string_view::npos && cell[last] == '.' && last > 0
                         ? cell.substr(0, last)
                         : cell);
}

std::string loose_spelling(std::string_view cell) {
  if (cell.size() > 1 && cell.ends_with('.')) cell = trim(cell.substr(0, cell.size() - 1));
  const std::optional<double> number = parse_number(cell);
  // Beyond 15 digits, different codes have one value.
  return number && std::abs(*number) < 1e15 ? fmt::format("{}", *number + 0.0) : folded(cell);
}

std::string loose_heading(std::string_view name) {
  return folded(name.size() > 1 && name.starts_with('#') ? trim(name.substr(1)) : name);
}

bool is_missing_word(std::string_view cell) {
  static constexpr auto kWords =
      std::to_array<std::string_view>({"na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil",
                                       "missing", "?", "-", "--", "–", "—", ".", "<na>", "\\n"});
  static constexpr auto kSpreadsheetErrors = std::to_array<std::string_view>(
      {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"});
  const auto is = [&](std::string_view word) { return is_spelled(cell, word); };
  return std::ranges::any_of(kWords, is) || std::ranges::any_of(kSpreadsheetErrors, is) ||
         is("nat") || is("0000-00-00") || is("0000-00-00 00:00:00");
}

MissingValues::MissingValues(std::vector<std::string> declared) : declared_(std::move(declared)) {
  for (const std::string& value : declared_) {
    if (const auto number = parse_number(value)) numbers_.push_back(*number);
  }
}

bool MissingValues::has_among_numbers(std::string_view cell) const {
  if (has(cell)) return true;
  if (parse_number(cell)) return false;
  const std::optional<StyledNumber> styled = parse_styled(cell);
  if (!styled) return is_missing_word(cell);
  return has_number(styled->by_point) || has_number(styled->by_comma);
}

bool MissingValues::is_declared(std::string_view cell) const {
  return std::ranges::find(declared_, cell) != declared_.end();
}

bool MissingValues::has_number(double number) const {
  return std::ranges::find(numbers_, number) != numbers_.end();
}

void refuse_number(std::string where, std::string_view column, std::string_view cell,
                   bool may_be_category) {
  const std::string otherwise =
      may_be_category
          ? fmt::format("; if the column holds categories, set `data.types: {{{}: category}}`",
                        excerpt(column))
          : "";
  refuse_data(std::move(where),
              fmt::format("the column {} holds numbers, but this cell is {}", excerpt(column),
                          excerpt(cell)),
              "correct the cell, or list its value in `data.missing`" + otherwise);
}

bool matches_wildcard(std::string_view pattern, const std::string& name) {
  std::string escaped;
  for (const char c : pattern) {
    if (c == '?' || c == '[' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return ::fnmatch(escaped.c_str(), name.c_str(), 0) == 0;
}

std::optional<StyledNumber> parse_styled(std::string_view cell) {
  if (cell.size() > kLongestNumber) return std::nullopt;
  if (cell.size() > 3 && cell.starts_with("=\"") && cell.ends_with('"')) {
    cell = cell.substr(2, cell.size() - 3);
  }
  Affixes found;
  take_prefix(cell, found);
  if (cell.empty() && found.minuses == 1 && found.open_brackets == 0 && !found.unit.empty()) {
    return StyledNumber{0, 0, found.unit};  // Accountants write zero as "$ -".
  }
  const std::string_view body = take_body(cell);
  if (body.empty()) return std::nullopt;
  const bool marked = std::ranges::any_of(body, [](char c) { return c == '.' || c == ','; });
  const bool bare = found.unit.empty();
  const std::string_view suffix = trim(cell);
  take_suffix(cell, marked, found);
  StyledNumber number{.unit = found.unit};
  if (!cell.empty()) {
    if (!bare || !is_unit(suffix)) return std::nullopt;
    number = {.unit = suffix, .strange_unit = true};
  }
  if (found.minuses > 1 || found.open_brackets != 0) return std::nullopt;
  std::string_view shift;
  if (number.unit == "%") shift = "e-2";
  if (number.unit == "‰") shift = "e-3";
  const double sign = found.minuses == 1 ? -1 : 1;
  number.by_point = sign * value_of(body, '.', shift);
  number.by_comma = marked ? sign * value_of(body, ',', shift) : number.by_point;
  if (std::isnan(number.by_point) && std::isnan(number.by_comma)) return std::nullopt;
  return number;
}

bool is_styled_number(std::string_view cell) {
  if (parse_number(cell)) return false;
  const auto number = parse_styled(cell);
  return number && !number->strange_unit;
}

}  // namespace gpurun
