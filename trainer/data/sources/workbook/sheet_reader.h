#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "trainer/data/sources/csv/layout.h"
#include "trainer/data/sources/table/row_reader.h"
#include "trainer/data/sources/workbook/merged_cells.h"

namespace gpurun {

/// The rows of the layout's sheet below those that it skips, cut to its columns. If it has no
/// columns yet, each row reaches from column A to its last cell.
class SheetReader final : public RowReader {
 public:
  SheetReader(std::shared_ptr<Workbook> book, const TableLayout& layout);

  bool next() override;
  [[nodiscard]] std::string_view untrimmed(std::string_view cell) const override {
    return typed_.untrimmed(cell);
  }
  [[nodiscard]] std::optional<std::string_view> short_rest() override;
  [[nodiscard]] std::vector<Notice> notices() const override;
  [[nodiscard]] std::int64_t position() const override { return book_->archive().position(); }
  [[nodiscard]] std::int64_t size() const override { return book_->archive().size(); }

 private:
  /// Whether so many rows lie ahead, once the sheet has been read so far.
  bool has_ahead(std::size_t rows);
  [[nodiscard]] bool is_inside(const SheetRow::Cell& cell) const;
  /// Takes the cells beside the table out of a row.
  void cut(SheetRow& row);
  void lay_out(const SheetRow& row);
  void watch_formula(const SheetRow::Cell& cell, std::int64_t row);
  [[noreturn]] void refuse_formula() const;

  std::shared_ptr<Workbook> book_;
  SheetParser parser_;
  MergeFiller merges_;
  std::size_t first_column_;
  std::size_t width_;
  TypedRow typed_;
  double given_bytes_ = 0;
  std::string rest_;
  std::string formula_;       ///< The cell of the table's first one, or of one without a result.
  bool has_results_ = false;  ///< Other than 0.
  std::int64_t beside_ = 0;   ///< The cells that were cut.
  std::string first_beside_;
  std::int64_t first_blank_ = 0;  ///< The first such row that gets no prediction.
};

/// The first rows of the sheet that `spec` names, or else of the only one that has a table.
[[nodiscard]] TableSample sample_sheet(const std::filesystem::path& file, const DataSpec& spec,
                                       const HeaderHints& hints);

}  // namespace gpurun
