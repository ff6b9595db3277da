#include <algorithm>
#include <array>
#include <map>

#include "trainer/data/dictionary.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/csv/csv_reader.h"
#include "trainer/data/sources/csv/layout.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

constexpr std::size_t kSampleRows = 200;
constexpr std::size_t kSampleBytes = 4U << 20U;
constexpr std::size_t kMostTitleRows = 50;
/// Where two fit equally well, the one that is rarer inside cells wins.
constexpr std::string_view kDelimiters = "\t;|,";

bool is_named(const SampleRow& row, const HeaderHints& hints) {
  if (row.filled() < 2) return false;
  Dictionary cells;
  for (const std::string& cell : row.cells) cells.add(loose_heading(cell));
  const auto found = [&](const std::vector<std::string>& names) {
    return std::count_if(names.begin(), names.end(), [&](const std::string& name) {
      return !name.empty() && cells.find(loose_heading(name)) != Dictionary::kAbsent;
    });
  };
  return (!hints.targets.empty() && found(hints.targets) == std::ssize(hints.targets)) ||
         found(hints.columns) > std::max<std::int64_t>(std::ssize(hints.columns) / 2, 1);
}

TableSample sample_at(const std::filesystem::path& file, char delimiter, const DataSpec& spec,
                      const HeaderHints& hints) {
  TableSample sample{.delimiter = delimiter};
  CsvReader reader(file, delimiter, spec.skip_rows.value_or(0), spec.encoding.value_or(""));
  sample.rows = take_sample(reader);
  require_rows(sample, file, spec, "the file");
  std::map<std::size_t, std::size_t> rows_by_width;
  for (const SampleRow& row : sample.rows) ++rows_by_width[row.cells.size()];
  std::size_t most = 0;
  for (const auto& [width, rows] : rows_by_width) {
    if (rows >= most) sample.width = width;
    most = std::max(most, rows);
  }
  sample.agreement = static_cast<double>(most) / static_cast<double>(sample.rows.size());
  if (spec.header.value_or(true)) sample.named_row = find_named_row(sample, hints);
  return sample;
}

/// The share of the cells for which `holds`.
template <typename Predicate>
double share_of_cells(const TableSample& sample, Predicate holds) {
  double cells = 0;
  double count = 0;
  for (const SampleRow& row : sample.rows) {
    cells += static_cast<double>(row.cells.size());
    count += static_cast<double>(std::count_if(row.cells.begin(), row.cells.end(), holds));
  }
  return count / cells;
}

/// Up to 1 for rows of one width, and 1 more for a header with the expected names.
double fitness(const TableSample& sample) {
  const double named = sample.named_row ? 1 : 0;
  if (sample.width < 2) return named;
  // Both ',' and ';' cut "1,5;2,5" evenly, but only ';' leaves cells that make sense.
  const double tidy = share_of_cells(sample, [](const std::string& cell) {
    return cell.find_first_of(kDelimiters) == std::string::npos || is_styled_number(cell);
  });
  return named + sample.agreement * (0.75 + 0.25 * tidy);
}

/// Prose has spaces too, so they count only between columns that line up and are largely numbers.
bool is_aligned(const TableSample& sample) {
  const auto usual = [&](const SampleRow& row) { return row.cells.size() == sample.width; };
  const auto first = std::ranges::find_if(sample.rows, usual);
  const double numbers = share_of_cells(
      sample, [](const std::string& cell) { return parse_number(cell).has_value(); });
  return sample.width > 1 &&
         (sample.agreement >= 0.9 || std::all_of(first, sample.rows.end(), usual)) &&
         (numbers >= 0.25 || (sample.named_row && usual(sample.rows[*sample.named_row])));
}

/// Cut at every space if that lines up, and else only at wider gaps, as cells may hold spaces.
std::optional<TableSample> aligned_sample(const std::filesystem::path& file, const DataSpec& spec,
                                          const HeaderHints& hints) {
  TableSample spaced = sample_at(file, ' ', spec, hints);
  TableSample gapped = sample_at(file, kWideGaps, spec, hints);
  const bool exact = gapped.agreement == 1 && gapped.width > 1;
  if (is_aligned(spaced) && (!exact || spaced.agreement == 1)) return spaced;
  if (is_aligned(gapped)) return gapped;
  if (is_aligned(spaced)) return spaced;
  return std::nullopt;
}

/// Excel's "sep=;" as the first line; else 0.
char announced_delimiter(const std::filesystem::path& file, const DataSpec& spec) {
  std::array<char, 16> bytes{};
  std::string_view start(bytes.data(), TextStream(file, spec.encoding.value_or("")).read(bytes));
  take(start, kByteOrderMark);
  take(start, '"');
  const bool announced =
      start.size() > 5 && is_spelled(start.substr(0, 4), "sep=") &&
      std::string_view("\r\n\"").find(start[5]) != std::string_view::npos &&
      (start[4] == '\t' || (start[4] > ' ' && start[4] <= '~' && start[4] != '"'));
  return announced ? start[4] : '\0';
}

}  // namespace

std::size_t SampleRow::filled() const {
  return cells.size() - std::count(cells.begin(), cells.end(), std::string_view());
}

std::vector<SampleRow> take_sample(RowReader& reader) {
  std::vector<SampleRow> rows;
  std::size_t bytes = 0;
  while (rows.size() < kSampleRows && (bytes < kSampleBytes || rows.size() < 4) && reader.next()) {
    const auto cells = reader.cells();
    rows.push_back({reader.line(), {cells.begin(), cells.end()}, reader.starts_with_quote()});
    for (const std::string_view cell : cells) bytes += sizeof(std::string) + cell.size();
  }
  return rows;
}

void require_rows(const TableSample& sample, const std::filesystem::path& file,
                  const DataSpec& spec, const std::string& what) {
  if (!sample.rows.empty()) return;
  const bool skipped = spec.skip_rows.value_or(0) > 0;
  refuse_data(file.string(), skipped ? "`data.skip_rows` leaves no rows" : what + " is empty",
              skipped ? "skip fewer" : "name a file with rows");
}

std::optional<std::size_t> find_named_row(const TableSample& sample, const HeaderHints& hints) {
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < std::min(sample.rows.size(), kMostTitleRows); ++i) {
    const SampleRow& row = sample.rows[i];
    const bool usual = row.cells.size() == sample.width;
    if ((usual || !found) && is_named(row, hints)) {
      found = i;
      if (usual) break;
    }
    const bool comment = row.cells.front().starts_with('#');
    const bool has_number = std::ranges::any_of(
        row.cells, [](const auto& cell) { return parse_number(cell).has_value(); });
    const bool data = row.filled() == sample.width || (has_number && row.filled() > 2);
    if (usual && sample.width > 1 && data && !comment) break;
  }
  return found;
}

TableSample sample_rows(const std::filesystem::path& file, const DataSpec& spec,
                        const HeaderHints& hints) {
  if (spec.delimiter == ' ') {
    if (auto aligned = aligned_sample(file, spec, hints)) return *std::move(aligned);
  }
  if (spec.delimiter) return sample_at(file, *spec.delimiter, spec, hints);
  if (const char announced = announced_delimiter(file, spec); announced != '\0') {
    TableSample sample = sample_at(file, announced, spec, hints);
    if (sample.rows.front().line == 1 && sample.rows.size() > 1 && !spec.skip_rows) {
      sample.rows.erase(sample.rows.begin());
      sample.announced = true;
      if (sample.named_row > 0U) --*sample.named_row;
    }
    if (sample.width > 1) return sample;
  }
  TableSample best;
  double best_fitness = 0;
  for (const char delimiter : kDelimiters) {
    TableSample sample = sample_at(file, delimiter, spec, hints);
    if (const double fit = fitness(sample); fit > best_fitness) {
      best = std::move(sample);
      best_fitness = fit;
    }
  }
  if (best.delimiter == '\t') {
    // Columns may be aligned by spaces, with a tab before the last.
    TableSample gapped = sample_at(file, kWideGaps, spec, hints);
    if (gapped.width > best.width && gapped.agreement >= best.agreement && is_aligned(gapped))
      return gapped;
  }
  if (best.named_row || (best_fitness > 0 && best.agreement >= 0.9)) return best;
  if (auto aligned = aligned_sample(file, spec, hints)) return *std::move(aligned);
  if (best_fitness > 0) return best;
  // A further file may have one column; what it then lacks is the more useful thing to say.
  if (hints.further) return sample_at(file, ',', spec, hints);
  refuse_data(file.string(),
              "no comma, semicolon, tab, bar or aligned spaces cut the rows into columns",
              "set `data.delimiter`; a table needs a target column and at least one more");
}

}  // namespace gpurun
