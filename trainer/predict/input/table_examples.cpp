#include <fmt/core.h>

#include <optional>
#include <utility>

#include "common/core/units.h"
#include "trainer/data/images/listed_files.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/row_encoder.h"
#include "trainer/predict/input/kept_columns.h"
#include "trainer/predict/input/kinds.h"
#include "trainer/predict/input/labels.h"
#include "trainer/predict/input/model_table.h"

namespace gpurun {
namespace {

/// The lines above the first row of data; nothing if there is no such row.
std::optional<std::int64_t> lines_above_rows(const Table::File& file) {
  RowReader reader(file.path, file.layout.delimiter, file.layout.skip_rows, file.layout.encoding);
  for (std::size_t i = 0; i < file.layout.heading_rows(); ++i) reader.next();
  reader.begin_body(file.layout.columns, true);
  return reader.next() ? std::optional(reader.line() - 1) : std::nullopt;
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
  return own;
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
  std::vector<std::size_t> targets;
  std::optional<std::size_t> image;
};

class TableExamples final : public ExampleReader {
 public:
  TableExamples(const StoredModel& model, const ExampleRequest& request,
                std::vector<std::string> files, Pieces first)
      : model_(model),
        request_(request),
        preprocessing_(preprocessing_for(model, request.dialect)),
        pieces_(std::move(first)),
        labels_(model.card(), request.dialect),
        record_(static_cast<std::size_t>(model.format().input_bytes()), '\0') {
    files_ = std::move(files);
    try {
      open_file();
    } catch (const Error& error) {
      throw pieces_.restated(error);
    }
  }

  bool read(Chunk& chunk, std::int64_t most) override {
    try {
      if (!lists_images()) return read_rows(chunk, most);
      Chunk listed;
      const bool more = read_rows(listed, most - chunk.rows);
      chunk.inputs += decode_records(std::exchange(images_, {}), model_, request_.threads);
      chunk.targets += listed.targets;
      chunk.cells.insert(chunk.cells.end(), listed.cells.begin(), listed.cells.end());
      chunk.rows += listed.rows;
      return more;
    } catch (const Error& error) {
      throw pieces_.restated(error);
    }
  }

 private:
  [[nodiscard]] bool lists_images() const { return !preprocessing_.image_column.empty(); }

  /// A pipe may have given no more than a title or the header so far.
  Table await_table(std::int64_t& header_lines) {
    for (;; pieces_.extend()) {
      std::vector<Notice> notices;
      try {
        Table table = open_table(pieces_.path(), pieces_.name(), model_, request_, notices);
        const auto above = pieces_.is_last() ? 0 : lines_above_rows(table.files().front());
        if (!above) continue;
        header_lines = *above;
        notices_.insert(notices_.end(), notices.begin(), notices.end());
        return table;
      } catch (const Error&) {
        if (pieces_.is_last() || !pieces_.has_one_line()) throw;
      }
    }
  }

  void open_file() {
    std::int64_t header_lines = 0;
    open_ =
        std::make_unique<OpenTable>(await_table(header_lines), preprocessing_, !request_.labelled);
    const Table& table = open_->table;
    open_->header_lines = header_lines;
    if (lists_images()) open_->image = table.column(preprocessing_.image_column, "");
    std::vector<std::string> keep = file_ == 0 ? request_.keep : columns_;
    if (keep.empty() && open_->image) keep = {table.names()[*open_->image]};
    open_->kept = columns_to_keep(keep, table.names(), pieces_.name());
    if (file_ == 0) {
      for (const std::size_t column : open_->kept) columns_.push_back(table.names()[column]);
    } else if (open_->kept.size() != columns_.size()) {
      refuse_data(pieces_.name(), "--keep means other columns here than in the first file",
                  "give the files the same header");
    }
    if (request_.labelled) {
      for (const std::string& name : model_.target().names) {
        open_->targets.push_back(table.column(name, ""));
      }
      labels_.open_table(open_->targets, preprocessing_);
    }
    pieces_.end_with_a_row(table.files().front().layout);
  }

  bool read_rows(Chunk& chunk, std::int64_t most) {
    while (chunk.rows < most) {
      if (!piece_is_read_ && open_->rows->next()) {
        add_row(chunk);
        continue;
      }
      if (!std::exchange(piece_is_read_, true)) {
        pass_on(open_->rows->notices(), notices_);
      }
      if (!pieces_.is_last()) {
        if (chunk.rows > 0 && pieces_.would_wait()) return true;
        pieces_.advance(open_->header_lines);
        pieces_.end_with_a_row(open_->table.files().front().layout);
        open_->rows = std::make_unique<TableRows>(open_->table, !request_.labelled);
      } else if (!open_next_file()) {
        return false;
      }
      piece_is_read_ = false;
    }
    return true;
  }

  /// Each piece of a pipe may give the same notice.
  void pass_on(const std::vector<Notice>& found, std::vector<Notice>& told) {
    for (const Notice& notice : found) {
      if (std::exchange(last_found_, notice) != notice) told.push_back(pieces_.restated(notice));
    }
  }

  bool open_next_file() {
    std::vector<Notice> doubts;
    open_->encoder.warn_about_strangers(files_.size() > 1 ? pieces_.name() : "input", doubts);
    pass_on(doubts, warnings_);
    if (++file_ < files_.size()) {
      pieces_ = Pieces(files_[file_], request_.encoding_for(model_));
      open_file();
      return true;
    }
    labels_.report(notices_);
    if (without_target_ > 0) {
      notices_.push_back(
          {"rows_without_target",
           fmt::format("left out {} without a target", counted(without_target_, "row")), ""});
    }
    return false;
  }

  void add_row(Chunk& chunk) {
    const TableRows& row = *open_->rows;
    const std::vector<std::size_t>& targets = open_->targets;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (!labels_.is_missing(i, row[targets[i]])) continue;
      ++without_target_;
      return;
    }
    std::string target;
    for (std::size_t i = 0; i < targets.size(); ++i) {
      labels_.append(i, row, target);
    }
    if (const std::optional<std::size_t> column = open_->image) {
      images_.push_back(image_path(row[*column]));
    } else {
      open_->encoder.encode(row, bytes_in(record_));
      chunk.inputs += record_;
    }
    chunk.targets += target;
    for (const std::size_t column : open_->kept) chunk.cells.emplace_back(row[column]);
    ++chunk.rows;
  }

  [[nodiscard]] std::string image_path(std::string_view cell) {
    if (cell.empty()) {
      refuse_data(open_->rows->where(), "this row names no image",
                  "add its path, or remove the row");
    }
    if (!listed_ || listed_->table() != files_[file_]) listed_.emplace(files_[file_]);
    return listed_->path_of(cell);
  }

  const StoredModel& model_;
  const ExampleRequest& request_;
  Preprocessing preprocessing_;
  Pieces pieces_;
  Labels labels_;
  std::size_t file_ = 0;
  std::unique_ptr<OpenTable> open_;
  bool piece_is_read_ = false;
  Notice last_found_;
  std::string record_;
  std::optional<ListedFiles> listed_;
  std::vector<std::string> images_;  ///< Of the rows that are read, but not yet decoded.
  std::int64_t without_target_ = 0;
};

}  // namespace

std::unique_ptr<ExampleReader> table_examples(const StoredModel& model,
                                              const ExampleRequest& request,
                                              std::vector<std::string> files, Pieces first) {
  return std::make_unique<TableExamples>(model, request, std::move(files), std::move(first));
}

}  // namespace gpurun
