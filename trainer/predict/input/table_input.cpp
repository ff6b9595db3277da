#include <fmt/core.h>

#include <optional>
#include <utility>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/encoders/row_encoder.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/listed_files.h"
#include "trainer/data/sources/table/format_keys.h"
#include "trainer/predict/input/readers.h"
#include "trainer/predict/input/table_matching.h"

namespace gpurun {
namespace {

/// The lines above the first row of data; nothing if there is no such row.
std::optional<std::int64_t> lines_above_rows(const Table::File& file) {
  const std::unique_ptr<RowReader> reader = open_rows(file.path, file.layout);
  reader->begin_body(file.layout.columns, true);
  return reader->next() ? std::optional(reader->line() - 1) : std::nullopt;
}

/// The `known` spellings of a missing value in a column, and those that `given` adds.
std::vector<std::string> declared_missing(std::vector<std::string> known, const std::string& column,
                                          const DataSpec& given) {
  known.insert(known.end(), given.missing.begin(), given.missing.end());
  for (const auto& [name, more] : given.missing_by_column) {
    if (folded(name) == folded(column)) known.insert(known.end(), more.begin(), more.end());
  }
  return known;
}

/// The model's own, with the missing values that the request adds.
Preprocessing preprocessing_for(const StoredModel& model, const DataSpec& given) {
  Preprocessing own = model.preprocessing();
  for (Feature& feature : own.features) {
    feature.missing = declared_missing(std::move(feature.missing), feature.column, given);
  }
  if (auto& text = own.text) {
    text->missing = declared_missing(std::move(text->missing), text->column, given);
  }
  if (own.subwords) {
    for (auto& [name, missing] : own.subwords->columns)
      missing = declared_missing(std::move(missing), name, given);
  }
  return own;
}

/// The value of a class that is a number, as the training table spelled it.
double class_value(const std::string& name, const Dialect& usual) {
  const std::optional<StyledNumber> number = parse_styled(name);
  if (!number) return number_or_nan(name);
  const char mark = number->is_ambiguous() ? usual.decimal.value_or('.') : number->proven_mark();
  return mark == ',' ? number->by_comma : number->by_point;
}

/// The model's targets in a table, to be read as those of a job's test rows are.
TargetColumns target_columns(const Table& table, const StoredModel& model, const DataSpec& given) {
  const TargetInfo& target = model.target();
  std::vector<std::vector<std::string>> known = model.metadata().scoring.missing;
  known.resize(target.names.size());
  TargetColumns found;
  for (std::size_t i = 0; i < target.names.size(); ++i) {
    found.columns.push_back(table.column(target.names[i], ""));
    found.missing.emplace_back(declared_missing(known[i], target.names[i], given));
  }
  for (const std::string& name : target.classes) {
    found.of_numbers = found.of_numbers && (parse_number(name) || is_styled_number(name));
    if (found.of_numbers)
      found.by_value.emplace(class_value(name, model.preprocessing().dialect), name);
  }
  if (found.by_value.size() != target.classes.size())
    found.by_value.clear();  // As for 0117 and 117.
  return found;
}

/// One file that is being read.
struct OpenTable {
  OpenTable(Table opened, const Preprocessing& preprocessing, bool every_row)
      : table(std::move(opened)),
        encoder(preprocessing, table, ""),
        rows(std::make_unique<TableRows>(table, every_row)) {}

  Table table;
  RowEncoder encoder;
  std::unique_ptr<TableRows> rows;
  std::int64_t header_lines = 0;
  std::vector<std::size_t> kept;
  std::optional<std::size_t> image;
};

class TableInput final : public InputReader {
 public:
  TableInput(const StoredModel& model, const InputRequest& request, std::vector<std::string> files,
             SegmentedInput first)
      : InputReader(model, request, std::move(files), std::move(first)),
        preprocessing_(preprocessing_for(model, request.dialect)) {
    try {
      // The later files may be pipes, which are not to be waited for yet.
      std::set<TableFormat> formats = {table_format_of(input_->path())};
      for (const std::string& file : std::span(files_).subspan(1))
        formats.insert(table_format_named(file).value_or(TableFormat::delimited));
      refuse_unused_keys(request.dialect, {.file = "--set"}, formats);
      open_file();
    } catch (const Error& error) {
      throw input_->relocated(error);
    }
  }

 private:
  /// A pipe may have given no more than a title or the header so far.
  Table await_table(std::int64_t& header_lines) {
    for (;; input_->extend()) {
      std::vector<Notice> notices;
      try {
        Table table = open_table(input_->path(), input_->name(), model_, request_, notices);
        const auto above = input_->is_last() ? 0 : lines_above_rows(table.files().front());
        if (!above) continue;
        header_lines = *above;
        notices_.insert(notices_.end(), notices.begin(), notices.end());
        return table;
      } catch (const Error&) {
        if (input_->is_last() || !input_->has_one_line()) throw;
      }
    }
  }

  void open_file() {
    std::int64_t header_lines = 0;
    open_ =
        std::make_unique<OpenTable>(await_table(header_lines), preprocessing_, !request_.labelled);
    const Table& table = open_->table;
    open_->header_lines = header_lines;
    if (const std::string& name = preprocessing_.image.column; !name.empty())
      open_->image = table.column(name, "");
    std::vector<std::string> keep = file_ == 0 ? request_.keep : columns_;
    if (keep.empty() && open_->image) keep = {table.names()[*open_->image]};
    open_->kept = columns_to_keep(keep, table.names(), input_->name());
    if (file_ == 0) {
      for (const std::size_t column : open_->kept) columns_.push_back(table.names()[column]);
    } else if (open_->kept.size() != columns_.size()) {
      refuse_data(input_->name(), "--keep means other columns here than in the first file",
                  "give the files the same header");
    }
    if (request_.labelled) {
      targets_.bind(target_columns(table, model_, request_.dialect), preprocessing_.dialect,
                    preprocessing_.rules);
    }
    input_->end_with_a_row(table.files().front().layout);
  }

  bool read_rows(Chunk& chunk, std::int64_t most) override {
    while (chunk.rows < most) {
      if (!segment_is_read_ && open_->rows->next()) {
        add_row(chunk);
        continue;
      }
      if (!std::exchange(segment_is_read_, true)) {
        pass_on(open_->rows->notices(), notices_);
      }
      if (!input_->is_last()) {
        if (chunk.rows > 0 && input_->would_wait()) return true;
        input_->advance(open_->header_lines);
        input_->end_with_a_row(open_->table.files().front().layout);
        open_->rows = std::make_unique<TableRows>(open_->table, !request_.labelled);
      } else if (!open_next_file()) {
        return false;
      }
      segment_is_read_ = false;
    }
    return true;
  }

  /// Each segment of a pipe may give the same notice.
  void pass_on(const std::vector<Notice>& found, std::vector<Notice>& told) {
    for (const Notice& notice : found) {
      if (std::exchange(last_found_, notice) != notice) told.push_back(input_->relocated(notice));
    }
  }

  bool open_next_file() {
    std::vector<Notice> doubts;
    open_->encoder.warn_of_unfamiliar_values(files_.size() > 1 ? input_->name() : "input", doubts);
    pass_on(doubts, warnings_);
    if (next_file()) {
      open_file();
      return true;
    }
    targets_.report_matches("input's", notices_);
    if (without_target_ > 0) {
      notices_.push_back(
          {"rows_without_target",
           fmt::format("left out {} without a target", pluralize(without_target_, "row")), ""});
    }
    return false;
  }

  void add_row(Chunk& chunk) {
    const TableRows& row = *open_->rows;
    if (targets_.is_missing(row)) {
      ++without_target_;
      return;
    }
    if (request_.labelled) targets_.encode(row, target_);
    open_->encoder.encode(row, record_);
    if (const std::optional<std::size_t> column = open_->image)
      images_.push_back(image_path(row[*column]));
    add_record(chunk);
    for (const std::size_t column : open_->kept) chunk.cells.emplace_back(row[column]);
  }

  [[nodiscard]] std::string image_path(std::string_view cell) {
    if (cell.empty()) {
      refuse_data(open_->rows->where(), "this row names no image",
                  "add its path, or remove the row");
    }
    if (!listed_ || listed_->table() != files_[file_]) listed_.emplace(files_[file_]);
    return listed_->path_of(cell);
  }

  Preprocessing preprocessing_;
  std::unique_ptr<OpenTable> open_;
  bool segment_is_read_ = false;
  Notice last_found_;
  std::optional<ListedFiles> listed_;
  std::int64_t without_target_ = 0;
};

}  // namespace

std::unique_ptr<InputReader> open_tables(const StoredModel& model, const InputRequest& request,
                                         std::vector<std::string> files, SegmentedInput first) {
  return std::make_unique<TableInput>(model, request, std::move(files), std::move(first));
}

}  // namespace gpurun
