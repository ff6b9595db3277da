#include "trainer/data/table/cells/numbers.h"

#include <algorithm>
#include <array>

#include "trainer/data/table/cells/cells.h"
#include "trainer/data/table/cells/scanning.h"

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
struct Ornaments {
  int minuses = 0;
  int open_brackets = 0;
  std::string_view unit;
};

void take_prefix(std::string_view& text, Ornaments& found) {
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

void take_suffix(std::string_view& text, bool has_fraction, Ornaments& found) {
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

std::optional<StyledNumber> parse_styled(std::string_view cell) {
  if (cell.size() > kLongestNumber) return std::nullopt;
  if (cell.size() > 3 && cell.starts_with("=\"") && cell.ends_with('"')) {
    cell = cell.substr(2, cell.size() - 3);
  }
  Ornaments found;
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
