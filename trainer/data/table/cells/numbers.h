#pragma once

#include <cmath>
#include <optional>
#include <string_view>

namespace gpurun {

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
