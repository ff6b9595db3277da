#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/spec/data_spec.h"
#include "trainer/data/sources/file_types.h"

namespace gpurun {

class RowReader;
struct MergedCells;
struct ParquetSchema;

/// As a delimiter: a tab, or two or more spaces.
inline constexpr char kWideGaps = '\x1d';

[[nodiscard]] constexpr bool is_aligning(char delimiter) {
  return delimiter == ' ' || delimiter == kWideGaps;
}

/// So much of a pipe is read to detect its layout, and read again for its rows.
inline constexpr std::int64_t kPipeSampleBytes = 2U << 20U;

/// Where a column's cell is in an object.
struct ColumnKey {
  /// Milliseconds are dates. A float32 is given as a double, and is 0.1 and not 0.10000000149.
  enum class Numbers { plain, milliseconds, float32 };
  std::string path;
  Numbers numbers = Numbers::plain;
  /// What the numbers of JSON may be, if they are times: nothing tells, or milliseconds since 1970,
  /// which they also seem to be if `likely`. Those that are `plausible` are worth a notice.
  enum class Epoch { unknown, possible, plausible, likely };
  Epoch epoch = Epoch::unknown;
  std::optional<std::string> constant;  ///< The cell of every row, for a column that none has.
};

/// How one file lays out its table.
struct TableLayout {
  TableFormat format = TableFormat::delimited;
  char delimiter = ',';  ///< 0 in the other formats.
  std::string encoding;
  std::int64_t skip_rows = 0;       ///< Lines above the header, or above the first row.
  std::string title;                ///< The first of those lines that detection passed over.
  bool may_skip_data = false;       ///< One has several cells, and no header follows.
  std::vector<std::string> header;  ///< One name per column, as written; empty if there is none.
  /// The rows below the header that are no data: units, a rule of dashes, a survey's questions.
  std::vector<std::vector<std::string>> subheaders;
  std::size_t columns = 0;
  /// How many empty cells may follow a row's columns, or how many unnamed columns it may lack:
  /// some programs end only the rows, or only the header, with a delimiter.
  std::size_t spare_cells = 0;
  std::size_t optional_columns = 0;
  bool spills = false;  ///< Those hold the rest of a text that has delimiters and no quotes.

  std::string sheet;                          ///< Of a workbook.
  std::vector<std::string> other_sheets;      ///< Those with cells, unless the job named that one.
  std::shared_ptr<const MergedCells> merged;  ///< On that sheet.
  std::size_t first_column = 0;               ///< On that sheet, from 0.
  std::vector<ColumnKey> keys;                ///< Of JSON and Parquet, by column.
  std::shared_ptr<const ParquetSchema> schema;  ///< Of Parquet.

  /// Whether cells come as from a `TypedRow`.
  [[nodiscard]] bool is_typed() const { return format != TableFormat::delimited; }
  /// Whether a file that has no value for this column would not show it either: any key of JSON,
  /// and in Parquet those within a column.
  [[nodiscard]] bool may_omit(std::string_view name) const;
  /// How many rows after the skipped lines are not data.
  [[nodiscard]] std::size_t heading_rows() const {
    return (header.empty() || !keys.empty() ? 0 : 1) + subheaders.size();
  }
};

/// The names by which a header is recognised.
struct HeaderHints {
  std::vector<std::string> targets;  ///< All of these in one row make it the header.
  std::vector<std::string> columns;  ///< So do most of these.
  /// For a table of words alone, where nothing else tells: is its first row a header?
  bool presumed = true;
  bool further = false;                 ///< The columns are known from another file.
  std::vector<std::string> subheaders;  ///< Their cells in that file.
  bool guesses_subheaders = true;       ///< Others too.
  /// Of JSON and Parquet: the columns that a folder's name may give, and those that are added as
  /// gaps if the file lacks them.
  std::vector<std::string> partitions;
  std::vector<std::string> gaps;
};

/// Refuses a layout that `may_skip_data`.
void require_whole(const TableLayout& layout, const std::string& file);

/// For messages: "tabs", "';'".
[[nodiscard]] std::string name_of_delimiter(char delimiter);

/// Detects, from the file's first rows, what `spec` leaves open.
[[nodiscard]] TableLayout detect_layout(const std::filesystem::path& file, const DataSpec& spec,
                                        const HeaderHints& hints);

/// A copy of one row of a file.
struct SampleRow {
  std::int64_t line = 0;
  std::vector<std::string> cells;
  bool starts_with_quote = false;

  [[nodiscard]] std::size_t filled() const;
};

/// The first rows of a file, cut at one delimiter. There is at least one.
struct TableSample {
  char delimiter = ',';
  bool announced = false;  ///< By a first line such as "sep=;", which is not among the rows.
  std::vector<SampleRow> rows;
  std::size_t width = 0;  ///< The most usual number of cells.
  double agreement = 0;   ///< The share of the rows that have it.
  /// The row that the hints show to be the header, if only titles are above it.
  std::optional<std::size_t> named_row;
  /// Of a workbook, where the table is found by its shape: its sheet, first column and first row.
  std::string sheet;
  std::size_t first_column = 0;
  std::optional<std::size_t> top;
  std::vector<std::string> other_sheets;
  std::shared_ptr<const MergedCells> merged;
};

/// The reader's next rows, as many as a sample has.
[[nodiscard]] std::vector<SampleRow> take_sample(RowReader& reader);
/// Refuses a sample without rows. `what` is empty then, such as "the file".
void require_rows(const TableSample& sample, const std::filesystem::path& file,
                  const DataSpec& spec, const std::string& what);
[[nodiscard]] std::optional<std::size_t> find_named_row(const TableSample& sample,
                                                        const HeaderHints& hints);

/// The sample for the delimiter that `spec` names, or else for the one that fits best.
[[nodiscard]] TableSample sample_rows(const std::filesystem::path& file, const DataSpec& spec,
                                      const HeaderHints& hints);

}  // namespace gpurun
