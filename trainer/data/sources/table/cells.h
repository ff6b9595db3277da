#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpurun {

/// Without the spaces, tabs and no-break spaces around it.
[[nodiscard]] inline std::string_view trim(std::string_view text) {
  constexpr std::string_view kNoBreak = "\xc2\xa0";
  while (!text.empty()) {
    if (text.front() == ' ' || text.front() == '\t') {
      text.remove_prefix(1);
    } else if (text.back() == ' ' || text.back() == '\t') {
      text.remove_suffix(1);
    } else if (text.starts_with(kNoBreak)) {
      text.remove_prefix(kNoBreak.size());
    } else if (text.ends_with(kNoBreak)) {
      text.remove_suffix(kNoBreak.size());
    } else {
      break;
    }
  }
  return text;
}

/// A finite number in plain or scientific notation, with a decimal point; else NaN.
[[nodiscard]] double number_or_nan(std::string_view cell);
/// The same, for all but the hottest loops, where passing an optional costs as much as parsing.
[[nodiscard]] inline std::optional<double> parse_number(std::string_view cell) {
  const double value = number_or_nan(cell);
  if (std::isnan(value)) return std::nullopt;
  return value;
}

/// Whether `cell` is `word`, which is in lower case, whatever the case of its ASCII letters.
[[nodiscard]] inline bool is_spelled(std::string_view cell, std::string_view word) {
  return std::ranges::equal(cell, word, [](char c, char lower) {
    return (c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c) == lower;
  });
}

/// What all spellings of one value have in common: `normalized`, and `1` for `1.0`.
[[nodiscard]] std::string plain_spelling(std::string_view cell);
/// That, without its case, a final full stop or a number's spare zeros, any of which may or may not
/// tell two values apart.
[[nodiscard]] std::string loose_spelling(std::string_view cell);
/// What a column's name is compared by: `folded`, and without the "# " of `numpy.savetxt`.
[[nodiscard]] std::string loose_heading(std::string_view name);

/// `NA`, `null`, `?` and the like, which stand for a missing value among numbers.
[[nodiscard]] bool is_missing_word(std::string_view cell);

/// The cells of one column that are missing whatever its type: empty ones, and those declared.
class MissingValues {
 public:
  MissingValues() = default;
  explicit MissingValues(std::vector<std::string> declared);

  /// Numbers match by value.
  [[nodiscard]] bool has(std::string_view cell) const {
    return has_spelling(cell) || (!numbers_.empty() && has_number(number_or_nan(cell)));
  }
  /// The same for a cell that is not empty, whose number has been read already.
  [[nodiscard]] bool has(std::string_view cell, double number) const {
    return !declared_.empty() && (has_number(number) || has_spelling(cell));
  }
  /// For a column of numbers, where `NA` and the like are missing too, and styles do not matter.
  [[nodiscard]] bool has_among_numbers(std::string_view cell) const;
  [[nodiscard]] bool has_spelling(std::string_view cell) const {
    return cell.empty() || (!declared_.empty() && is_declared(cell));
  }
  [[nodiscard]] const std::vector<std::string>& declared() const { return declared_; }

 private:
  [[nodiscard]] bool is_declared(std::string_view cell) const;
  [[nodiscard]] bool has_number(double number) const;

  std::vector<std::string> declared_;
  std::vector<double> numbers_;
};

/// Reports a word among numbers. `may_be_category` offers that as a remedy.
[[noreturn]] void refuse_number(std::string where, std::string_view column, std::string_view cell,
                                bool may_be_category);

/// In `pattern`, `*` stands for any text. Nothing else is special, since the names of columns hold
/// brackets and question marks.
[[nodiscard]] bool matches_wildcard(std::string_view pattern, const std::string& name);

/// A number as people and spreadsheets write it: "1,5", "1'234.5", "$5", "12 %", "(7)", "3 kg".
struct StyledNumber {
  /// Its value if the decimal mark is a point, and if it is a comma; NaN where it cannot be so.
  /// A percentage is a fraction.
  double by_point = NAN;
  double by_comma = NAN;
  std::string_view unit;
  bool strange_unit = false;  ///< Neither a currency nor a percent sign; it may be a word.

  /// As "1.234" and "1,234" are.
  [[nodiscard]] bool is_ambiguous() const { return by_point < by_comma || by_point > by_comma; }
  /// The decimal mark that this number proves, or 0.
  [[nodiscard]] char proven_mark() const {
    if (std::isnan(by_point)) return ',';
    return std::isnan(by_comma) ? '.' : '\0';
  }
};

[[nodiscard]] std::optional<StyledNumber> parse_styled(std::string_view cell);

/// A number that `parse_number` does not read, with no strange unit.
[[nodiscard]] bool is_styled_number(std::string_view cell);

}  // namespace gpurun
