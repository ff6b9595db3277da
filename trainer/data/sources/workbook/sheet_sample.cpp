// Which sheet holds the table, and where on it.
#include <fmt/core.h>

#include <algorithm>

#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/workbook/sheet_reader.h"

namespace gpurun {
namespace {

TableSample first_rows_of(const std::shared_ptr<Workbook>& book, const std::string& sheet,
                          const DataSpec& spec) {
  SheetReader reader(book, {.skip_rows = spec.skip_rows.value_or(0), .sheet = sheet});
  return {.delimiter = '\0', .rows = take_sample(reader), .agreement = 1, .sheet = sheet};
}

/// Higher for a sheet that is more surely the one meant; 0 if it is empty.
int claim_of(const TableSample& sample, bool hidden) {
  if (sample.rows.empty()) return 0;
  const bool table =
      std::ranges::count_if(sample.rows, [](const SampleRow& row) { return row.filled() > 1; }) > 1;
  return (table ? 3 : 1) + (hidden ? 0 : 1);
}

TableSample choose_sheet(const std::filesystem::path& file, const DataSpec& spec, bool further) {
  const auto book = std::make_shared<Workbook>(file);
  const std::string& name = book->archive().name();
  std::vector<std::string> names;
  for (const Workbook::Sheet& sheet : book->sheets()) names.push_back(sheet.name);
  if (spec.sheet) {
    const auto loosely = [](const std::string& text) { return folded(trim(text)); };
    auto named = std::ranges::find(names, *spec.sheet);
    if (named == names.end()) named = std::ranges::find(names, loosely(*spec.sheet), loosely);
    if (named != names.end()) return first_rows_of(book, *named, spec);
  }
  TableSample best;
  std::vector<std::string> rivals;
  int highest = 1;
  for (const Workbook::Sheet& sheet : book->sheets()) {
    // The key speaks of the training file. Another may have its one table under any name.
    if (spec.sheet && !further) break;
    TableSample sample = first_rows_of(book, sheet.name, spec);
    const int claim = claim_of(sample, sheet.hidden);
    if (claim < highest) continue;
    if (claim > std::exchange(highest, claim)) rivals.clear();
    rivals.push_back(sheet.name);
    best = std::move(sample);
  }
  if (spec.sheet && rivals.size() != 1) {
    refuse_data(name, fmt::format("the workbook has no sheet {}", excerpt(*spec.sheet)),
                fmt::format("set `data.sheet` to one of {}", excerpts(names)));
  }
  if (rivals.size() > 1) {
    refuse_data(name, fmt::format("several sheets may hold the table: {}", excerpts(rivals)),
                "name one in `data.sheet`");
  }
  return best;
}

/// The first row that is no title. A title is narrow, or narrower and set apart by a blank row.
std::size_t top_of_table(const std::vector<SampleRow>& rows) {
  constexpr std::size_t kMostHeadRows = 12;
  std::size_t widest = 0;
  for (const SampleRow& row : rows) widest = std::max(widest, row.filled());
  std::size_t top = 0;
  while (2 * rows[top].filled() <= widest) ++top;
  std::size_t above = 0;
  for (std::size_t i = 0; i < std::min(rows.size(), kMostHeadRows); ++i) {
    if (i > top && rows[i].line > rows[i - 1].line + 1 && rows[i].filled() > above) return i;
    above = std::max(above, rows[i].filled());
  }
  return top;
}

/// Cuts the table's rows to the columns of its first, and the filled ones that adjoin them.
void cut_to_table(TableSample& sample, std::size_t top) {
  const std::span<SampleRow> rows = std::span(sample.rows).subspan(top);
  const auto has_cell = [&](std::span<SampleRow> some, std::size_t column) {
    return std::ranges::any_of(some, [&](const auto& row) { return !row.cells[column].empty(); });
  };
  std::size_t first = 0;
  std::size_t end = sample.width;
  while (!has_cell(rows.first(1), first)) ++first;
  while (!has_cell(rows.first(1), end - 1)) --end;
  while (first > 0 && has_cell(rows, first - 1)) --first;
  while (end < sample.width && has_cell(rows, end)) ++end;
  for (SampleRow& row : rows) {
    row.cells.resize(end);
    row.cells.erase(row.cells.begin(), row.cells.begin() + static_cast<std::ptrdiff_t>(first));
  }
  std::erase_if(sample.rows, [](const SampleRow& row) { return row.filled() == 0; });
  sample.first_column = first;
  sample.width = end - first;
}

}  // namespace

TableSample sample_sheet(const std::filesystem::path& file, const DataSpec& spec,
                         const HeaderHints& hints) {
  TableSample sample = choose_sheet(file, spec, hints.further);
  require_rows(sample, file, spec, spec.sheet ? "the sheet" : "the workbook");
  for (const SampleRow& row : sample.rows) sample.width = std::max(sample.width, row.cells.size());
  for (SampleRow& row : sample.rows) row.cells.resize(sample.width);
  if (spec.header.value_or(true)) sample.named_row = find_named_row(sample, hints);
  sample.top = spec.skip_rows ? 0 : sample.named_row.value_or(top_of_table(sample.rows));
  cut_to_table(sample, *sample.top);
  return sample;
}

}  // namespace gpurun
