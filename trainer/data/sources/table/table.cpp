#include "trainer/data/sources/table/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "common/schema/suggest.h"
#include "trainer/data/dictionary.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/byte_stream.h"
#include "trainer/data/sources/json/epoch_dates.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/partitions.h"
#include "trainer/data/sources/table/row_reader.h"
#include "trainer/data/sources/workbook/sheet_parser.h"

namespace gpurun {
namespace {

using Names = std::vector<std::string>;

std::string default_name(std::size_t column) { return fmt::format("c{}", column + 1); }

bool is_default_name(std::string_view name) {
  return name.size() > 1 && name.starts_with('c') &&
         name.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

/// Names the unnamed, and tells repeats apart as "x", "x.1", "x.2".
Names distinct_names(Names names) {
  Dictionary taken;
  std::vector<int> repeats;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const std::string base = names[i].empty() ? default_name(i) : names[i];
    names[i] = base;
    while (taken.find(names[i]) != Dictionary::kAbsent) {
      names[i] = fmt::format("{}.{}", base, ++repeats[taken.find(base)]);
    }
    taken.add(names[i]);
    repeats.push_back(0);
  }
  return names;
}

/// Where each of `wanted` is in `names`, by its exact spelling or else without regard to case.
std::vector<std::size_t> positions_in(const Names& names, const Names& wanted) {
  const Dictionary exact(names);
  const Dictionary exactly_wanted(wanted);
  Dictionary lowered;
  std::vector<std::size_t> by_lowered;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (exactly_wanted.find(names[i]) != Dictionary::kAbsent) continue;
    if (const std::size_t id = lowered.add(loose_heading(names[i])); id < by_lowered.size()) {
      by_lowered[id] = Table::kAbsent;
    } else {
      by_lowered.push_back(i);
    }
  }
  std::vector<std::size_t> positions(wanted.size(), Table::kAbsent);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (const std::int32_t id = exact.find(wanted[i]); id != Dictionary::kAbsent) {
      positions[i] = id;
    } else if (const std::int32_t other = lowered.find(loose_heading(wanted[i])); other >= 0) {
      positions[i] = by_lowered[other];
    }
  }
  return positions;
}

std::int64_t absent_in(const std::vector<std::size_t>& positions) {
  return std::count(positions.begin(), positions.end(), Table::kAbsent);
}

std::vector<std::size_t> in_order(std::size_t count) {
  std::vector<std::size_t> positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

/// Of the file's columns that are none of the table's.
std::vector<std::size_t> unused_positions(const Table::File& file) {
  const std::set<std::size_t> used(file.positions.begin(), file.positions.end());
  std::vector<std::size_t> unused = in_order(file.layout.header.size());
  std::erase_if(unused, [&](std::size_t position) { return used.contains(position); });
  return unused;
}

void report_unused_columns(const std::vector<Table::File>& files, std::vector<Notice>& notices) {
  for (const Table::File& file : files) {
    Names unused;
    for (const std::size_t position : unused_positions(file)) {
      if (!file.layout.header[position].empty()) unused.push_back(file.layout.header[position]);
    }
    if (file.further || unused.empty()) continue;
    notices.push_back({"columns_left_out",
                       fmt::format("left out of {}, since the first file lacks them: {}",
                                   file.path.filename().string(), excerpts(unused)),
                       "add them to every file"});
    return;
  }
}

}  // namespace

void report_sheet(const TableLayout& layout, const std::string& file,
                  std::vector<Notice>& notices) {
  if (layout.other_sheets.empty()) return;
  notices.push_back({"sheet_chosen",
                     fmt::format("{}: read the sheet {}, and not {}", file, excerpt(layout.sheet),
                                 excerpts(layout.other_sheets)),
                     "name another in `data.sheet`"});
}

Table::Table(std::span<const std::filesystem::path> files, const DataRequest& request,
             HeaderHints known)
    : hints_(std::move(known)) {
  const DataSpec& spec = request.spec;
  const bool by_default_names = std::ranges::all_of(spec.target, is_default_name);
  hints_.columns = spec.columns;
  hints_.presumed = spec.columns.empty() && !by_default_names;
  if (hints_.presumed) hints_.targets = spec.target;
  if (spec.columns.empty() && by_default_names) hints_.columns = {"c1", "c2"};
  for (const Names& more : {varying_partitions(files), spec.target, spec.features})
    hints_.partitions.insert(hints_.partitions.end(), more.begin(), more.end());

  TableLayout layout = detect_layout(files.front(), spec, hints_);
  header_ = distinct_names(layout.header);
  names_ = header_.empty() ? distinct_names(Names(layout.columns)) : header_;
  // A header with the same names as `columns` knows their order best.
  if (!spec.columns.empty() &&
      (header_.empty() || absent_in(positions_in(header_, spec.columns)) > 0)) {
    if (spec.columns.size() != layout.columns) {
      refuse_key(
          request.places.of("data.columns"),
          fmt::format("`data.columns` has {}, and the rows of {} have {}{}",
                      pluralize(std::ssize(spec.columns), "name"), files.front().string(),
                      pluralize(static_cast<std::int64_t>(layout.columns), "cell"),
                      layout.is_typed() ? "" : " between " + name_of_delimiter(layout.delimiter)),
          layout.is_typed() ? "name every column, in order"
                            : "name every column, in order; or set `data.delimiter`");
    }
    names_ = distinct_names(spec.columns);
  }
  hints_.columns = header_.empty() ? names_ : header_;
  hints_.presumed = !header_.empty();
  hints_.further = true;
  for (const Names& row : layout.subheaders)
    hints_.subheaders.insert(hints_.subheaders.end(), row.begin(), row.end());
  files_.push_back({files.front(), std::move(layout), in_order(names_.size())});
  for (const std::filesystem::path& path : files.subspan(1)) {
    add_file(path, spec);
    unite_keys();
  }
  hints_.partitions = header_;
  settle_epoch_dates(files_, names_, spec);
  detect_cell_formats(spec, false);
}

Table::Table(std::span<const std::filesystem::path> files, const DataSpec& spec, const Table& train)
    : names_(train.names_), header_(train.header_), hints_(train.hints_) {
  for (const std::filesystem::path& path : files) add_file(path, spec);
  detect_cell_formats(spec, true);
}

std::string Table::File::where(std::int64_t line, std::size_t column) const {
  if (layout.format == TableFormat::workbook) {
    const std::size_t position = column < positions.size() ? positions[column] : kAbsent;
    return fmt::format("{}, sheet {}, {}", name_of_input(path), excerpt(layout.sheet),
                       position == kAbsent
                           ? fmt::format("row {}", line)
                           : "cell " + cell_name(layout.first_column + position, line));
  }
  return fmt::format("{}:{}", name_of_input(path), line);
}

void Table::detect_cell_formats(const DataSpec& spec, bool further) {
  std::vector<std::size_t> categories;
  for (const auto& [name, type] : spec.types) {
    if (const auto column = find(name);
        column && type != ColumnType::number && type != ColumnType::date) {
      categories.push_back(*column);
    }
  }
  for (File& file : files_) {
    require_whole(file.layout, name_of_input(file.path));
    std::vector<bool> labels(file.layout.columns);
    for (const std::size_t column : categories) {
      if (file.positions[column] < labels.size()) labels[file.positions[column]] = true;
    }
    file.stated = {spec.decimal.value_or('\0'), spec.date_order};
    file.formats = gpurun::detect_cell_formats(file.path, file.layout, file.stated, labels);
    file.further = further;
  }
  // The file of one day may not show its order of day and month, while the others agree on it.
  std::set<DateOrder> shown;
  for (const File& file : files_) {
    if (const auto order = file.formats.overall.date_order) shown.insert(*order);
  }
  for (File& file : files_) {
    if (shown.size() == 1) file.formats.overall.date_order = *shown.begin();
  }
}

void Table::add_file(const std::filesystem::path& path, const DataSpec& spec) {
  File file{.path = path, .layout = detect_layout(path, spec, hints_)};
  const Names header = distinct_names(file.layout.header);
  file.positions = positions_in(header, names_);
  if (auto as_written = positions_in(header, header_);
      !header_.empty() && absent_in(as_written) <= absent_in(file.positions)) {
    file.positions = std::move(as_written);
  }
  const bool by_position =
      header.empty() || (header_.empty() && absent_in(file.positions) == std::ssize(names_));
  if (by_position && file.layout.columns != names_.size()) {
    refuse_data(path.string(),
                fmt::format("the rows have {} and no names, and the training data has {}",
                            pluralize(static_cast<std::int64_t>(file.layout.columns), "column"),
                            names_.size()),
                "give the file the same columns, the target included: rows without targets cannot "
                "be scored, and are for `gpurun predict`");
  }
  if (by_position) file.positions = in_order(names_.size());
  files_.push_back(std::move(file));
}

void Table::unite_keys() {
  File& last = files_.back();
  if (last.layout.keys.empty() || header_.empty()) return;
  const Names header = distinct_names(last.layout.header);
  for (const std::size_t position : unused_positions(last)) {
    // pandas stores its index only in some files.
    if (last.layout.header[position].empty()) continue;
    header_.push_back(header[position]);
    names_.push_back(header[position]);
    last.positions.push_back(position);
  }
  if (names_.size() == files_.front().positions.size()) return;
  if (names_.size() > kMostColumns) {
    refuse_data(last.path.string(), "the files have too many different keys",
                "name only files of one table");
  }
  names_ = distinct_names(names_);
  header_ = distinct_names(header_);
  for (File& file : files_) file.positions.resize(names_.size(), kAbsent);
}

std::optional<std::size_t> Table::find(std::string_view name) const {
  const auto exact = std::ranges::find(names_, name);
  if (exact != names_.end()) return exact - names_.begin();
  const std::size_t position = positions_in(names_, {std::string(trim(name))}).front();
  if (position == kAbsent) return std::nullopt;
  return position;
}

std::size_t Table::column(std::string_view name, const std::string& where) const {
  if (const auto found = find(name)) return *found;
  std::string remedy = fmt::format("its columns are {}", excerpts(names_));
  if (header_.empty() && is_default_name(names_.front())) {
    remedy = fmt::format(
        "the file seems to have no header, so its columns are c1 to c{}; name them in "
        "`data.columns`, or set `data.header` or `data.skip_rows`",
        names_.size());
  } else if (const std::string near = schema::nearest_name(name, names_); !near.empty()) {
    remedy = fmt::format("did you mean {}?", excerpt(near));
  }
  refuse_key(where, fmt::format("{} has no column {}", files_.front().path.string(), excerpt(name)),
             remedy);
}

bool Table::is_unnamed(std::size_t column) const {
  const Names& header = files_.front().layout.header;
  return column < header.size() && header[column].empty() && is_default_name(names_[column]);
}

void Table::require(std::size_t column, bool is_target, bool had_gaps) const {
  for (const File& file : files_) {
    if (file.positions[column] != kAbsent) continue;
    const std::string& key = header_.empty() ? names_[column] : header_[column];
    if (!is_target && (had_gaps || !file.further) && file.layout.may_omit(key)) continue;
    refuse_data(file.path.string(),
                fmt::format("the {}column {} is not among this file's, which are {}",
                            is_target ? "target " : "", excerpt(names_[column]),
                            excerpts(file.layout.header)),
                is_target ? kPredictThem : "add the column, or list it in `data.ignore`");
  }
}

void Table::report_layout(std::vector<Notice>& notices) const {
  const File& first = files_.front();
  if (names_ != header_ && !first.layout.header.empty() &&
      first.positions == in_order(names_.size())) {
    notices.push_back(
        {"header_replaced",
         fmt::format("{}: the row {} is taken for a header, and `data.columns` names the columns",
                     first.path.filename().string(), excerpts(first.layout.header)),
         "if it is a row of data, set `data.header: false`"});
  }
  report_epoch_dates(files_, names_, notices);
  report_unused_columns(files_, notices);
  constexpr int kMostReported = 5;
  int reported = 0;
  for (const File& file : files_) {
    const std::string name = file.path.filename().string();
    if (!file.layout.other_sheets.empty() && ++reported <= kMostReported)
      report_sheet(file.layout, name, notices);
    if (!file.layout.title.empty() && ++reported <= kMostReported) {
      notices.push_back(
          {"title_skipped",
           fmt::format("{}: passed over {} above the table, starting with {}", name,
                       pluralize(file.layout.skip_rows, file.layout.is_typed() ? "row" : "line"),
                       excerpt(file.layout.title)),
           "set `data.skip_rows`"});
    }
    if (!file.layout.subheaders.empty() && ++reported <= kMostReported) {
      notices.push_back(
          {"subheader_skipped",
           fmt::format("{}: passed over {} of units, questions or dashes below the header: {}",
                       name, pluralize(std::ssize(file.layout.subheaders), "row"),
                       excerpts(file.layout.subheaders.front())),
           "if it is a row of data, list its words in `data.missing`"});
    }
    if (file.layout.header.empty() && !header_.empty() && ++reported <= kMostReported) {
      notices.push_back({"columns_by_position",
                         fmt::format("{} has no header, so its columns are taken to be in the "
                                     "order of the training data",
                                     name),
                         "give the file a header"});
    }
  }
}

}  // namespace gpurun
