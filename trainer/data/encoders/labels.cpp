#include "trainer/data/encoders/labels.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"

namespace gpurun {
namespace {

/// Takes a string in either kind of quotes off the front of `rest`.
std::string take_quoted(std::string_view& rest) {
  std::string plain;
  std::size_t end = 1;
  for (; end < rest.size() && rest[end] != rest.front(); ++end) {
    if (rest[end] == '\\' && end + 1 < rest.size()) ++end;
    plain += rest[end];
  }
  const std::string_view quoted = rest.substr(0, end + 1);
  rest.remove_prefix(quoted.size());
  if (quoted.front() != '"' || quoted.find('\\') == std::string_view::npos) return plain;
  const Json json = Json::parse(quoted, nullptr, false);
  return json.is_string() ? json.get<std::string>() : plain;
}

}  // namespace

std::optional<bool> parse_yes_or_no(std::string_view cell) {
  if (const double number = number_or_nan(cell); number == 0 || number == 1) return number == 1;
  for (const std::string_view word : {"yes", "y", "true", "t", "1,0"}) {
    if (is_spelled(cell, word)) return true;
  }
  for (const std::string_view word : {"no", "n", "false", "f", "0,0"}) {
    if (is_spelled(cell, word)) return false;
  }
  return std::nullopt;
}

void refuse_yes_or_no(std::string where, std::string_view column, std::string_view cell) {
  refuse_data(std::move(where),
              fmt::format("the label {} is {} here, which is neither yes nor no", excerpt(column),
                          excerpt(cell)),
              "write 1 or 0, yes or no, or true or false; to leave such rows out, list the value "
              "in `data.missing`");
}

bool is_bracketed(std::string_view cell) {
  if (!cell.starts_with('[') || !cell.ends_with(']')) return false;
  // Labels may have brackets of their own, as in [bug];[docs].
  const std::string_view inner = trim(cell.substr(1, cell.size() - 2));
  return inner.find_first_of("'\"") == 0 ||
         inner.find_first_not_of("0123456789-., ") == std::string_view::npos;
}

std::vector<std::string> split_labels(std::string_view cell, char separator) {
  const bool bracketed = is_bracketed(cell);
  // numpy prints a list without commas, and breaks its lines.
  const std::string_view ends = bracketed ? ", \r\n" : std::string_view(&separator, 1);
  if (bracketed) cell = cell.substr(1, cell.size() - 2);
  std::vector<std::string> labels;
  while (!cell.empty()) {
    std::string label;
    if (bracketed && cell.find_first_of("'\"") == 0) {
      label = take_quoted(cell);
    } else {
      label = cell.substr(0, cell.find_first_of(ends));
      cell.remove_prefix(std::min(label.size() + 1, cell.size()));
    }
    if (!trim(label).empty()) labels.emplace_back(trim(label));
  }
  return labels;
}

}  // namespace gpurun
