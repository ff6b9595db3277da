#include "trainer/data/table/cells.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <span>
#include <utility>

#include "trainer/data/refuse.h"
#include "trainer/data/text/utf8.h"

namespace gpurun {
namespace {

using Marks = std::span<const std::string_view>;

/// Each of these removes what it finds from the start of `text`.
std::size_t take_digits(std::string_view& text) {
  const std::size_t count = std::min(text.find_first_not_of("0123456789"), text.size());
  text.remove_prefix(count);
  return count;
}

bool take_one_of(std::string_view& text, std::string_view characters) {
  if (text.empty() || characters.find(text.front()) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

bool take_mark(std::string_view& text, Marks marks) {
  const auto found =
      std::ranges::find_if(marks, [&](std::string_view mark) { return text.starts_with(mark); });
  if (found != marks.end()) text.remove_prefix(found->size());
  return found != marks.end();
}

/// Signs, currencies, and the wrappers with which spreadsheets keep a number as text.
void take_ornaments(std::string_view& text) {
  static constexpr auto kOrnaments = std::to_array<std::string_view>(
      {"$",  "€", "£", "¥", "₹", "₩", "₽", "R$", "US$", "USD", "EUR", "GBP", "CHF",    "kr",
       "zł", "%", "‰", "−", "–", "-", "(",   ")",  "'",   "=\"", "\"",  " ",   "\u00a0", "\u202f"});
  while (take_mark(text, kOrnaments)) {
  }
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

std::string loose_name(std::string_view label) {
  if (label.ends_with('.')) label.remove_suffix(1);
  return lower_case(trim(label));
}

bool is_missing_word(std::string_view cell) {
  static constexpr auto kWords = std::to_array<std::string_view>(
      {"na", "n/a", "n.a.", "nan", "-nan", "null", "none", "nil", "missing", "?", "-", "--", "–",
       "—", ".", "#n/a", "#na", "<na>", "\\n"});
  return std::ranges::any_of(kWords, [&](std::string_view word) { return is_spelled(cell, word); });
}

bool is_styled_number(std::string_view cell) {
  static constexpr auto kGroupMarks =
      std::to_array<std::string_view>({",", ".", " ", "'", "_", "’", "\u00a0", "\u202f", "\u2009"});
  if (parse_number(cell)) return false;
  take_one_of(cell, "+");
  take_ornaments(cell);
  std::size_t digits = take_digits(cell);
  // Groups of three, or of two before a last one of three as in India.
  for (std::string_view rest = cell; digits > 0 && take_mark(rest, kGroupMarks);) {
    const std::size_t group = take_digits(rest);
    if (group == 3) cell = rest;
    if (group != 3 && (group != 2 || !rest.starts_with(','))) break;
  }
  if (take_one_of(cell, ",.")) digits += take_digits(cell);
  if (std::string_view rest = cell; take_one_of(rest, "eE")) {
    take_one_of(rest, "+-");
    if (take_digits(rest) > 0) cell = rest;
  }
  take_ornaments(cell);
  return digits > 0 && cell.empty();
}

bool is_date(std::string_view cell) {
  const std::size_t first = take_digits(cell);
  const std::string_view mark = cell.substr(0, 1);
  if (!take_one_of(cell, "-/.")) return false;
  const std::size_t second = take_digits(cell);
  if (!take_one_of(cell, mark)) return false;
  const std::size_t third = take_digits(cell);
  const auto small = [](std::size_t digits) { return digits == 1 || digits == 2; };
  const bool year_last = third == 4 || (third == 2 && (mark == "/" || first + second == 4));
  return small(second) && ((first == 4 && small(third)) || (small(first) && year_last)) &&
         (cell.empty() || take_one_of(cell, " T"));
}

std::optional<double> iso_time_order(std::string_view cell) {
  constexpr std::string_view kForm = "0000-00-00 00:00:00";
  if (cell.size() < 7) return std::nullopt;
  double order = 0;
  for (std::size_t i = 0; i < kForm.size(); ++i) {
    const char c = i < cell.size() ? cell[i] : kForm[i];
    if (kForm[i] == '0') {
      if (c < '0' || c > '9') return std::nullopt;
      order = order * 10 + (c - '0');
    } else if (c != kForm[i] && c != (kForm[i] == '-' ? '/' : 'T')) {
      return std::nullopt;
    }
  }
  return order;
}

MissingValues::MissingValues(std::vector<std::string> declared) : declared_(std::move(declared)) {
  for (const std::string& value : declared_) {
    if (const auto number = parse_number(value)) numbers_.push_back(*number);
  }
}

bool MissingValues::is_declared(std::string_view cell) const {
  if (std::ranges::find(declared_, cell) != declared_.end()) return true;
  const auto number = numbers_.empty() ? std::nullopt : parse_number(cell);
  return number && std::ranges::find(numbers_, *number) != numbers_.end();
}

void refuse_number(std::string where, std::string_view column, std::string_view cell,
                   bool may_be_category) {
  const std::string otherwise =
      may_be_category
          ? fmt::format("; if the column holds categories, set `data.types: {{{}: category}}`",
                        excerpt(column))
          : "";
  if (is_styled_number(cell)) {
    refuse_data(std::move(where),
                fmt::format("{} in the column {} is a number in a style that gpurun does not read",
                            excerpt(cell), excerpt(column)),
                "save plain numbers such as -1234.5, with a decimal point and no thousands "
                "separators, currency or percent signs" +
                    otherwise);
  }
  refuse_data(std::move(where),
              fmt::format("the column {} holds numbers, but this cell is {}", excerpt(column),
                          excerpt(cell)),
              "correct the cell, or list its value in `data.missing`" + otherwise);
}

}  // namespace gpurun
