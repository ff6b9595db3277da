#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/sources/csv/layout.h"

namespace gpurun {

/// The sign of a column that a workbook shows in percent. It may be saved as 5% or as 0.05.
inline constexpr std::string_view kFractionSign = "fraction";

/// How the training table was written, where that is not the default. It settles what another file
/// leaves ambiguous.
struct Dialect {
  std::optional<char> decimal;
  std::optional<DateOrder> date_order;
  std::string encoding;  ///< As the job names it.
  /// The columns of categories in which case, or a leading zero, tells two values apart.
  std::vector<std::string> exact_columns;
  /// By column: its currency or percent sign, `kFractionSign`, or its `ParsedTime::zone`.
  std::map<std::string, std::string> signs;
  std::vector<std::string> subheaders;  ///< The cells of the rows between header and data.

  bool operator==(const Dialect&) const = default;
};

/// How cells such as "1.234" and "01/02/2024" are meant, as far as that is known.
struct CellFormat {
  char decimal = '\0';
  std::optional<DateOrder> date_order;
  /// Whatever that is, all dates are as "24/02/15", which may also start with the year.
  bool year_first_fits = false;
  bool year_first_is_likelier = false;  ///< Read so, they lie closer together.
  bool of_numbers = false;
  bool has_typed_fractions = false;
  bool has_small_wholes = false;  ///< Such as 950, and none such as 4000.
};

/// What a file's unambiguous cells show about the rest. Cells that disagree show nothing.
struct CellFormats {
  CellFormat overall;
  std::vector<CellFormat> by_position;
};

/// Reads the first rows, and goes on while a column has only ambiguous cells and `stated` does not
/// settle them; in a pipe, only as far as it can be read again. `labels` marks the positions of
/// columns that are neither numbers nor dates, whatever they look like.
[[nodiscard]] CellFormats detect_cell_formats(const std::filesystem::path& file,
                                              const TableLayout& layout, const CellFormat& stated,
                                              const std::vector<bool>& labels);

}  // namespace gpurun
