#include "trainer/data/table/cells/cells.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <utility>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/cells/numbers.h"

namespace gpurun {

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
  static constexpr auto kWords = std::to_array<std::string_view>({"na",
                                                                  "n/a",
                                                                  "n.a.",
                                                                  "nan",
                                                                  "-nan",
                                                                  "null",
                                                                  "none",
                                                                  "nil",
                                                                  "missing",
                                                                  "?",
                                                                  "-",
                                                                  "--",
                                                                  "–",
                                                                  "—",
                                                                  ".",
                                                                  "#n/a",
                                                                  "#na",
                                                                  "<na>",
                                                                  "\\n",
                                                                  "#div/0!",
                                                                  "#value!",
                                                                  "#ref!",
                                                                  "#num!",
                                                                  "#name?",
                                                                  "#null!",
                                                                  "#nv",
                                                                  "nat",
                                                                  "0000-00-00",
                                                                  "0000-00-00 00:00:00"});
  return std::ranges::any_of(kWords, [&](std::string_view word) { return is_spelled(cell, word); });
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

}  // namespace gpurun
