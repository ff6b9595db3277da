#include "trainer/data/sources/csv/layout.h"

#include <algorithm>
#include <map>
#include <span>

#include "trainer/data/dictionary.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/json/json_table.h"
#include "trainer/data/sources/parquet/parquet_table.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/partitions.h"
#include "trainer/data/sources/workbook/sheet_reader.h"

namespace gpurun {
namespace {

using Rows = std::span<const SampleRow>;

bool is_numeric(std::string_view cell) { return parse_number(cell) || is_styled_number(cell); }

bool is_word(std::string_view cell) {
  return !cell.empty() && !is_numeric(cell) && !is_missing_word(cell);
}

/// Whether the first row has words where the others have numbers; nothing if none has numbers.
std::optional<bool> has_words_over_numbers(Rows rows) {
  int words = 0;
  int numbers = 0;
  for (std::size_t column = 0; column < rows.front().cells.size(); ++column) {
    int balance = 0;
    for (const SampleRow& row : rows.subspan(1)) {
      if (column >= row.cells.size()) continue;
      if (is_numeric(row.cells[column])) ++balance;
      if (is_word(row.cells[column])) balance -= 4;
    }
    const std::string& top = rows.front().cells[column];
    if (balance > 0 && is_word(top)) ++words;
    if (is_numeric(top)) ++numbers;
  }
  if (words + numbers == 0) return std::nullopt;
  return words > numbers;
}

/// A title has few cells or, from a spreadsheet, is one word-like cell padded with empty ones.
bool is_title(const SampleRow& row, std::size_t width) {
  const std::string& first = row.cells.front();
  if (row.cells.size() == width) return width > 2 && row.filled() == 1 && is_word(first);
  return first.starts_with('#') || row.cells.size() == 1 ||
         (row.filled() * 2 <= width && is_word(first));
}

/// R writes no header cell above its row names, which are distinct, and words, quoted or ascending.
bool starts_with_row_names(Rows rows) {
  Dictionary names;
  double last = -1;
  for (const SampleRow& row : rows) {
    const std::string& name = row.cells.front();
    const auto number = row.starts_with_quote ? std::nullopt : parse_number(name);
    if (number && (*number <= last || *number != std::floor(*number))) return false;
    last = number.value_or(last);
    names.add(name);
  }
  return names.size() == std::ssize(rows);
}

/// Whether `top`, which stands between the header and `body`, is no data.
bool is_subheader(const std::vector<std::string>& top, Rows body, const DataSpec& spec,
                  const HeaderHints& hints) {
  const auto is_known = [&](const std::string& cell) {
    return cell.empty() || std::ranges::count(hints.subheaders, cell) > 0 ||
           (cell.size() > 2 && cell.find_first_not_of("-=:+ ") == std::string::npos);
  };
  if (std::ranges::all_of(top, is_known)) return true;
  // A row of data with words for its gaps looks much the same, so the signs must be clear.
  if (!hints.guesses_subheaders || body.size() < 4 || std::ranges::any_of(top, is_numeric))
    return false;
  int units = 0;
  int questions = 0;
  for (std::size_t column = 0; column < top.size(); ++column) {
    if (!is_word(top[column]) || std::ranges::count(spec.missing, top[column]) > 0) continue;
    std::map<std::string_view, int> words;
    int numbers = 0;
    for (const SampleRow& row : body) {
      if (column < row.cells.size() && is_word(row.cells[column])) ++words[row.cells[column]];
      if (column < row.cells.size() && is_numeric(row.cells[column])) ++numbers;
    }
    if (words.contains(top[column])) return false;
    if (words.empty() && numbers > 0 && spec.missing_by_column.empty()) ++units;
    // Every other value of the column recurs, and is shorter, as an answer is.
    const auto recurs = [&](const auto& word) {
      return word.second > 1 &&
             (word.first.size() + 2 < top[column].size() || top[column].ends_with('?'));
    };
    if (body.size() >= 20 && !words.empty() && std::ranges::all_of(words, recurs)) ++questions;
  }
  return units + questions >= 2;
}

void find_subheaders(TableLayout& layout, Rows rows, const DataSpec& spec,
                     const HeaderHints& hints) {
  constexpr std::size_t kMostRows = 3;
  const Rows body = rows.subspan(std::min(rows.size() > 7 ? kMostRows : 1, rows.size()));
  for (const SampleRow& row : rows.first(std::min(kMostRows, rows.size()))) {
    if (!is_subheader(row.cells, body, spec, hints)) return;
    layout.subheaders.push_back(row.cells);
  }
}

/// Whether the last named column is prose, which the unnamed ones after it continue.
bool has_spill(const TableLayout& layout, Rows body) {
  if (layout.optional_columns == 0 || layout.optional_columns == layout.columns) return false;
  const std::size_t last = layout.columns - layout.optional_columns - 1;
  std::size_t prose = 0;
  std::size_t continued = 0;
  for (const SampleRow& row : body) {
    if (last < row.cells.size() && std::ranges::count(row.cells[last], ' ') >= 2) ++prose;
    if (last + 1 < row.cells.size() && !row.cells[last + 1].empty()) ++continued;
  }
  return 2 * prose > body.size() && 2 * continued <= body.size() + 2;
}

void fit_header(TableLayout& layout, Rows rows, std::size_t width) {
  std::vector<std::string>& header = layout.header;
  const Rows body = rows.subspan(layout.heading_rows());
  const bool even = !body.empty() && std::ranges::all_of(body, [&](const auto& row) {
    return row.cells.size() == body.front().cells.size();
  });
  if (even) width = body.front().cells.size();
  if (width > header.size()) {
    const bool padded = std::ranges::all_of(body, [&](const SampleRow& row) {
      const auto extra = row.cells.begin() + std::min(header.size(), row.cells.size());
      return std::all_of(extra, row.cells.end(), [](const auto& cell) { return cell.empty(); });
    });
    if (padded) {
      layout.spare_cells = width - header.size();
    } else if (even && width == header.size() + 1 && body.size() > 2 &&
               starts_with_row_names(body)) {
      header.insert(header.begin(), "");
    }
  }
  for (std::size_t i = header.size(); i > 0 && header[i - 1].empty(); --i)
    ++layout.optional_columns;
  layout.columns = header.size();
  layout.spills = !layout.is_typed() && has_spill(layout, body);
}

/// Adds the columns that the hints know of, and that no row has.
TableLayout with_further_keys(TableLayout layout, const std::filesystem::path& file,
                              const HeaderHints& hints) {
  const auto add = [&](const std::string& name, std::optional<std::string> constant) {
    // Parquet's keys are numbers. A later part of a pipe may bring a key of JSON.
    const bool findable = layout.format == TableFormat::json && !constant;
    layout.keys.push_back({.path = findable ? name : '\0' + name, .constant = std::move(constant)});
    layout.header.push_back(name);
  };
  const auto among = [](const std::vector<std::string>& names, const std::string& name) {
    return std::ranges::count(names, loose_heading(name), loose_heading) > 0;
  };
  for (const auto& [key, value] : partitions_of(file)) {
    if (among(hints.partitions, key) && !among(layout.header, key)) add(key, value);
  }
  for (const std::string& name : hints.gaps) {
    if (std::ranges::count(layout.header, name) == 0) add(name, std::nullopt);
  }
  layout.columns = layout.header.size();
  return layout;
}

}  // namespace

bool TableLayout::may_omit(std::string_view name) const {
  return format == TableFormat::json || (schema && is_within_a_column(*schema, name));
}

void require_whole(const TableLayout& layout, const std::string& file) {
  if (!layout.may_skip_data) return;
  refuse_data(file + ":1", excerpt(layout.title) + " may start a title, or a row that lacks cells",
              "add the cells, or set `data.skip_rows` to " + std::to_string(layout.skip_rows));
}

std::string name_of_delimiter(char delimiter) {
  if (delimiter == '\t') return "tabs";
  return is_aligning(delimiter) ? "spaces" : excerpt({&delimiter, 1});
}

TableLayout detect_layout(const std::filesystem::path& file, const DataSpec& spec,
                          const HeaderHints& hints) {
  const TableFormat format = table_format_of(file);
  if (format == TableFormat::json) return with_further_keys(json_layout(file, spec), file, hints);
  if (format == TableFormat::parquet) return with_further_keys(parquet_layout(file), file, hints);
  const TableSample sample = format == TableFormat::workbook ? sample_sheet(file, spec, hints)
                                                             : sample_rows(file, spec, hints);
  std::size_t first = sample.top.value_or(0);
  if (!spec.skip_rows && !sample.top) {
    while (first + 1 < sample.rows.size() && is_title(sample.rows[first], sample.width)) {
      ++first;
    }
    first = sample.named_row.value_or(first);
  }
  const Rows rows = Rows(sample.rows).subspan(first);
  TableLayout layout{.format = format,
                     .delimiter = sample.delimiter,
                     .encoding = spec.encoding.value_or(""),
                     .skip_rows = spec.skip_rows.value_or(rows.front().line - 1),
                     .columns = sample.width,
                     .sheet = sample.sheet,
                     .other_sheets = sample.other_sheets,
                     .merged = sample.merged,
                     .first_column = sample.first_column};
  for (const std::string& cell : sample.rows.front().cells) {
    if (first > 0 && layout.title.empty()) layout.title = cell;
  }
  if (spec.header.value_or(sample.named_row == first ||
                           has_words_over_numbers(rows).value_or(hints.presumed))) {
    layout.header = rows.front().cells;
    // numpy.savetxt starts its header with "# ".
    if (layout.delimiter == ' ' && layout.header.front() == "#" &&
        layout.header.size() == sample.width + 1) {
      layout.header.erase(layout.header.begin());
    }
    find_subheaders(layout, rows.subspan(1), spec, hints);
    fit_header(layout, rows, sample.width);
    return layout;
  }
  if (first == 0 && !sample.announced && !sample.top) layout.skip_rows = spec.skip_rows.value_or(0);
  for (const SampleRow& row : Rows(sample.rows).first(first)) {
    layout.may_skip_data |= row.filled() > 1 && !row.cells.front().starts_with('#');
  }
  // With few rows, the usual width is a matter of chance; the first row sets the standard then.
  if (sample.agreement <= 0.5) layout.columns = rows.front().cells.size();
  const bool padded =
      std::ranges::all_of(rows, [](const SampleRow& row) { return row.cells.back().empty(); });
  if (padded && layout.columns == hints.columns.size() + 1) {
    --layout.columns;
    layout.spare_cells = 1;
  }
  return layout;
}

}  // namespace gpurun
