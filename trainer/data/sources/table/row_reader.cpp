#include "trainer/data/sources/table/row_reader.h"

#include "trainer/data/sources/csv/csv_reader.h"
#include "trainer/data/sources/csv/layout.h"
#include "trainer/data/sources/json/json_table.h"
#include "trainer/data/sources/parquet/parquet_table.h"
#include "trainer/data/sources/workbook/sheet_reader.h"

namespace gpurun {

std::unique_ptr<RowReader> open_rows(const std::filesystem::path& file, const TableLayout& layout) {
  std::unique_ptr<RowReader> reader;
  switch (layout.format) {
    case TableFormat::json:
      return open_json_rows(file, layout);
    case TableFormat::parquet:
      return open_parquet_rows(file, layout);
    case TableFormat::workbook:
      reader = std::make_unique<SheetReader>(std::make_shared<Workbook>(file), layout);
      break;
    case TableFormat::delimited:
      reader =
          std::make_unique<CsvReader>(file, layout.delimiter, layout.skip_rows, layout.encoding);
      break;
  }
  for (std::size_t i = 0; i < layout.heading_rows(); ++i) reader->next();
  return reader;
}

}  // namespace gpurun
