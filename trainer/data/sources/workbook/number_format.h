#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "trainer/data/sources/table/typed_row.h"

namespace gpurun {

/// What a cell's format makes of its number. A workbook has no other sign of a date.
struct NumberFormat {
  enum class Shows : std::uint8_t { number, percentage, date, time, duration, boolean };
  Shows shows = Shows::number;
  std::uint8_t digits = 0;  ///< Of a code that is filled with zeros, as by "00000".

  /// One of the formats that a workbook need not spell out.
  [[nodiscard]] static NumberFormat built_in(std::size_t id);
  /// `code` is such as "dd/mm/yyyy" or "0.0%".
  [[nodiscard]] static NumberFormat of_code(std::string_view code);

  /// Appends a finite `value` as a `TypedRow` spells it. Days count from 1900, or `from_1904`.
  CellType spell(double value, bool from_1904, std::string& text) const;
};

}  // namespace gpurun
