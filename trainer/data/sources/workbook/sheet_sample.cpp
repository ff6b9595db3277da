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

/// Several rows of several cells; or, for a model of one input, rows below its name.
bool has_table(const TableSample& sample, const HeaderHints& hints) {
  const auto is_wide = [](const SampleRow& row) { return row.filled() > 1; };
  if (std::ranges::count_if(sample.rows, is_wide) > 1) return true;
  if (!hints.further || hints.targets.size() != 1) return false;
  const std::string wanted = loose_heading(hints.targets.front());
  return std::any_of(sample.rows.begin(), sample.rows.end() - 1, [&](const SampleRow& row) {
    return std::ranges::count(row.cells, wanted, loose_heading) > 0;
  });
}

/// Higher for a sheet that is more surely the one meant.
int claim_of(bool table, bool hidden) {
  if (table && !hidden) return 3;
  // Of a hidden table and some visible cells, either may be.
  return table || !hidden ? 2 : 1;
}

TableSample choose_sheet(const std::shared_ptr<Workbook>& book, const DataSpec& spec,
                         const HeaderHints& hints) {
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
  std::vector<std::string> filled;
  int highest = 1;
  for (const Workbook::Sheet& sheet : book->sheets()) {
    // The key speaks of the training file. Another may have its one table under any name.
    if (spec.sheet && !hints.further) break;
    TableSample sample = first_rows_of(book, sheet.name, spec);
    if (sample.rows.empty()) continue;
    filled.push_back(sheet.name);
    const int claim = claim_of(has_table(sample, hints), sheet.hidden);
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
  std::erase(filled, best.sheet);
  best.other_sheets = std::move(filled);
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
  const auto book = std::make_shared<Workbook>(file);
  TableSample sample = choose_sheet(book, spec, hints);
  require_rows(sample, file, spec, spec.sheet ? "the sheet" : "the workbook");
  for (const SampleRow& row : sample.rows) sample.width = std::max(sample.width, row.cells.size());
  for (SampleRow& row : sample.rows) row.cells.resize(sample.width);
  if (spec.header.value_or(true)) sample.named_row = find_named_row(sample, hints);
  sample.top = spec.skip_rows ? 0 : sample.named_row.value_or(top_of_table(sample.rows));
  cut_to_table(sample, *sample.top);
  const auto sheet = std::ranges::find(book->sheets(), sample.sheet, &Workbook::Sheet::name);
  sample.merged = find_merged_cells(file, sheet->part);
  return sample;
}

}  // namespace gpurun
