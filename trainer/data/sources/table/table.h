#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "trainer/data/dataset.h"
#include "trainer/data/sources/table/cell_formats.h"

namespace gpurun {

/// The remedy for a file that is to be scored and has no targets.
inline constexpr const char* kPredictThem =
    "rows without targets cannot be scored: train without this file, then give it to `gpurun "
    "predict`";

/// The files of one split as one table. Each file has its own layout and order of columns; cells
/// are found by the columns of the first training file, and the further keys of later ones.
class Table {
 public:
  struct File {
    std::filesystem::path path;
    TableLayout layout;
    std::vector<std::size_t> positions;  ///< Of each of the table's columns, or `kAbsent`.
    CellFormat stated;                   ///< By the job.
    CellFormats formats;
    bool further = false;  ///< It is not one of the training files.

    [[nodiscard]] CellFormat format_of(std::size_t column) const {
      const std::size_t position = positions[column];
      return position < formats.by_position.size() ? formats.by_position[position] : CellFormat{};
    }
    /// "houses.csv:17", or "houses.xlsx, sheet 'Sold', cell B17"
    [[nodiscard]] std::string where(std::int64_t line, std::size_t column = SIZE_MAX) const;
  };
  static constexpr std::size_t kAbsent = SIZE_MAX;

  /// The training table, which names the columns; or a model's input, with what `known` says of
  /// its subheaders.
  Table(std::span<const std::filesystem::path> files, const DataRequest& request,
        HeaderHints known = {});
  /// A table with the columns of `train`.
  Table(std::span<const std::filesystem::path> files, const DataSpec& spec, const Table& train);

  /// Distinct and not empty.
  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }
  [[nodiscard]] const std::vector<File>& files() const { return files_; }
  /// The cells of the training file's.
  [[nodiscard]] const std::vector<std::string>& subheaders() const { return hints_.subheaders; }
  /// The column of this name, or else the only one whose name differs just as `loose_heading`
  /// allows.
  [[nodiscard]] std::optional<std::size_t> find(std::string_view name) const;
  /// As `find`, for a name that the job gives at `where`; an unknown one is an error.
  [[nodiscard]] std::size_t column(std::string_view name, const std::string& where) const;
  /// Whether the header leaves the column without a name.
  [[nodiscard]] bool is_unnamed(std::size_t column) const;
  /// Refuses a file that lacks the column. An input that its format `may_omit` is all gaps instead,
  /// in a training file or if training `had_gaps`.
  void require(std::size_t column, bool is_target, bool had_gaps = false) const;
  /// Says which title lines were passed over, and where columns were taken by position.
  void report_layout(std::vector<Notice>& notices) const;

 private:
  void add_file(const std::filesystem::path& path, const DataSpec& spec);
  /// Adds the columns that only the last file has, if it has keys.
  void unite_keys();
  void detect_cell_formats(const DataSpec& spec, bool further);

  std::vector<std::string> names_;
  std::vector<std::string> header_;  ///< The names in the first training file, if it has any.
  HeaderHints hints_;
  std::vector<File> files_;
};

/// Says which sheet was read, if the job has named none and others have cells.
void report_sheet(const TableLayout& layout, const std::string& file, std::vector<Notice>& notices);

}  // namespace gpurun
