#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <iterator>

#include "trainer/data/checks/evidence.h"
#include "trainer/data/first_few.h"

namespace gpurun {
namespace {

using Kind = StoredColumn::Kind;

constexpr std::size_t kFewestRepeats = 3;
/// With fewer different values, a column is a set of levels, which may lie anywhere.
constexpr std::size_t kManyValues = 10;

/// The least or greatest value of a column, and what it stands apart from. In the user's units.
struct Extreme {
  double value = 0;
  bool exact = true;  ///< Its neighbours among the whole numbers are stored otherwise.
  std::size_t repeats = 0;
  double nearest = 0;  ///< Of the other values.
  std::size_t nearest_repeats = 0;
  std::size_t usual_repeats = 0;
  double farthest = 0;
  std::size_t others = 0;  ///< Different ones.
  double range = 0;        ///< Of the others, less a code that their far end may be.
};

/// As in 99, -999 and 9999.9.
bool is_all_nines(double value) {
  const std::string digits = fmt::format("{}", std::abs(value));
  return digits.starts_with("99") && digits.find_first_not_of("9.") == std::string::npos;
}

/// The limits of the integer types.
constexpr auto kLimits = std::to_array<double>(
    {-32767, -32768, 32767, 65535, -2147483647, -2147483648, 2147483647, 4294967295});

/// `values` are sorted, with the extreme first.
Extreme extreme_of(const std::vector<float>& values, const StoredColumn& column) {
  std::vector<float> distinct;
  std::ranges::unique_copy(values, std::back_inserter(distinct));
  const auto repeats = [&](float value) -> std::size_t {
    return std::ranges::count(values, value);
  };
  Extreme extreme{.value = column.original(distinct[0]),
                  .repeats = repeats(distinct[0]),
                  .nearest = column.original(distinct[1]),
                  .nearest_repeats = repeats(distinct[1]),
                  .farthest = column.original(distinct.back()),
                  .others = distinct.size() - 1};
  extreme.usual_repeats = (values.size() - extreme.repeats) / extreme.others;
  const std::size_t far = distinct.size() - (extreme.others >= kManyValues ? 2 : 1);
  extreme.range = std::abs(column.original(distinct[far]) - extreme.nearest);
  extreme.exact = !column.stores(extreme.value - 1, distinct[0]) &&
                  !column.stores(extreme.value + 1, distinct[0]);
  return extreme;
}

bool looks_like_a_code(const Extreme& extreme) {
  const double value = extreme.value;
  const double gap = std::abs(value - extreme.nearest);
  // Beside such a value, standardising leaves the others no digits to differ in.
  if (std::abs(value) >= 1e9 && std::abs(extreme.nearest) < 1e-4 * std::abs(value)) return true;
  if (extreme.others < 2) return false;
  if (is_all_nines(value) || std::ranges::count(kLimits, value) > 0) {
    // Among prices, 999 follows 499.
    const bool priced = extreme.nearest >= 99 && std::fmod(extreme.nearest + 1, 50) < 1;
    if (!priced && gap > extreme.range * (value < 0 ? 0.5 : 1)) return true;
  }
  if (extreme.others < kManyValues || (extreme.exact && value != std::floor(value))) return false;
  // A lone negative value, unless it merely continues the others' steps.
  if (value < 0 && extreme.nearest >= 0 &&
      (value <= -9 ? gap * static_cast<double>(extreme.others) > 10 * extreme.range
                   : extreme.repeats >=
                         std::max(3 * extreme.nearest_repeats, 10 * extreme.usual_repeats))) {
    return true;
  }
  // Zero is an ordinary amount, however far from the others.
  return value != 0 && gap > 3 * extreme.range;
}

struct Finding {
  const StoredColumn* column;
  Extreme extreme;
  double share;
};

/// The name as a key of a YAML map.
std::string as_key(const std::string& name) {
  const bool plain = std::ranges::all_of(
      name, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; });
  if (plain) return name;
  std::string quoted = "'";
  for (const char letter : name) quoted.append(letter == '\'' ? 2 : 1, letter);
  return quoted + "'";
}

/// One warning for all columns that have the same value.
Notice warning_for(const std::vector<Finding>& findings) {
  const auto& [column, extreme, share] = findings.front();
  std::vector<std::string> labels;
  labels.reserve(findings.size());
  for (const Finding& finding : findings) labels.push_back(finding.column->label());
  const std::string value = fmt::format("{}{}", extreme.exact ? "" : "about ", extreme.value);
  const std::string where =
      findings.size() > 1
          ? fmt::format("recurs in {}, far from their other values", first_few(labels))
          : fmt::format("is {:.2g}% of {}, whose other values lie from {:.6g} to {:.6g}",
                        std::min(100 * share, 99.0), labels.front(),
                        std::min(extreme.nearest, extreme.farthest),
                        std::max(extreme.nearest, extreme.farthest));
  std::string remedy = "if so, replace it in the array, or remove its rows";
  if (!column->name.empty()) {
    remedy = !extreme.exact        ? "if so, list it in `data.missing` as the file spells it"
             : findings.size() > 1 ? fmt::format("if so, set `data.missing: [{}]`", value)
                                   : fmt::format("if so, set `data.missing: {{{}: [{}]}}`",
                                                 as_key(column->name), value);
  }
  return {"missing_value_code",
          fmt::format("{} {}; it looks like a code for a missing or capped value", value, where),
          remedy};
}

}  // namespace

void check_codes(const Evidence& evidence, std::vector<Notice>& warnings) {
  constexpr std::size_t kMostWarnings = 4;
  constexpr std::size_t kMostValues = 1 << 18;
  std::vector<std::vector<Finding>> by_value;
  std::vector<float> values;
  for (const StoredColumn& column : evidence.columns) {
    if (column.kind != Kind::number && column.kind != Kind::target) continue;
    values.clear();
    for (std::size_t i = 0; i < evidence.train.size() && values.size() < kMostValues; ++i) {
      column.for_each(evidence.train, i, [&](float value) { values.push_back(value); });
    }
    if (values.empty()) continue;
    const auto [least, greatest] = std::ranges::minmax(values);
    for (const float end : {least, greatest}) {
      if (least == greatest || std::ranges::count(values, end) < std::ptrdiff_t{kFewestRepeats}) {
        continue;
      }
      std::ranges::sort(values);
      if (end == greatest) std::ranges::reverse(values);
      const Extreme extreme = extreme_of(values, column);
      if (!looks_like_a_code(extreme)) continue;
      auto same = std::ranges::find_if(
          by_value, [&](const auto& list) { return list.front().extreme.value == extreme.value; });
      if (same == by_value.end() && by_value.size() == kMostWarnings) continue;
      if (same == by_value.end()) same = by_value.emplace(same);
      same->push_back({&column, extreme,
                       static_cast<double>(extreme.repeats) / static_cast<double>(values.size())});
    }
  }
  for (const auto& findings : by_value) warnings.push_back(warning_for(findings));
}

}  // namespace gpurun
