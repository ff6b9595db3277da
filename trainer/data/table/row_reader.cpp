#include "trainer/data/table/row_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "trainer/core/units.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/cells.h"
#include "trainer/data/text/utf8.h"

namespace gpurun {
namespace {

constexpr std::size_t kFirstBuffer = 1U << 16U;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr const char* kSaveAsUtf8 = "save the file as UTF-8 (in Excel: \"CSV UTF-8\")";

bool is_line_end(char c) { return c == '\n' || c == '\r'; }

std::int64_t line_ends_in(std::string_view text) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (is_line_end(text[i]) && !text.substr(i).starts_with("\r\n")) ++count;
  }
  return count;
}

}  // namespace

RowReader::RowReader(const std::filesystem::path& path, char delimiter, std::int64_t skipped_lines)
    : stream_(path),
      delimiter_(delimiter),
      buffer_(kFirstBuffer + 1),
      at_(buffer_.data()),
      end_(at_) {
  for (const char c : {'\n', '\r', delimiter, delimiter == ' ' ? '\t' : delimiter}) {
    ends_cell_[static_cast<unsigned char>(c)] = true;
  }
  refill();
  const std::string_view start(at_, end_);
  refuse_foreign_format(start, stream_.name());
  if (start.starts_with("\x93NUMPY") || start.starts_with(std::string_view("\0\0\x08", 3))) {
    refuse_data(stream_.name(), "this is an array, not a table",
                "name arrays as `{inputs: FILE, targets: FILE}`");
  }
  if (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff")) {
    refuse_data(stream_.name(), "the file is in UTF-16, which gpurun does not read", kSaveAsUtf8);
  }
  while (std::string_view(at_, end_).starts_with(kByteOrderMark)) at_ += kByteOrderMark.size();
  while (next_line_ <= skipped_lines && (at_ != end_ || !exhausted_)) skip_line();
}

std::string RowReader::where() const { return fmt::format("{}:{}", stream_.name(), line_); }

void RowReader::refill() {
  const auto kept = static_cast<std::size_t>(end_ - at_);
  if (kept >= kLongestRow) {
    line_ = next_line_;
    refuse_data(where(), fmt::format("this row is longer than {}", format_bytes(kLongestRow)),
                "check that the file is a table");
  }
  std::memmove(buffer_.data(), at_, kept);
  if (kept * 2 >= buffer_.size()) buffer_.resize(std::min(kept * 4, kLongestRow) + 1);
  const std::span<char> room = std::span(buffer_).subspan(kept, buffer_.size() - 1 - kept);
  const std::size_t count = stream_.read(room);
  exhausted_ = count < room.size();
  buffer_[kept + count] = '\n';
  at_ = buffer_.data();
  end_ = at_ + kept + count;
}

void RowReader::pass_line_end(const char* at) {
  if (at != end_) at += at[0] == '\r' && at[1] == '\n' && at + 1 != end_ ? 2 : 1;
  at_ = at;
  ++next_line_;
}

void RowReader::skip_line() {
  const char* at = std::find_if(at_, end_, is_line_end);
  // A '\r' at the buffer's end may be half of a line end.
  if (end_ - at < 2 && !exhausted_) {
    refill();
  } else {
    pass_line_end(at);
  }
}

const char* RowReader::after_spaces(const char* at) const {
  while (*at == ' ' || (*at == '\t' && delimiter_ != '\t')) ++at;
  return at;
}

const char* RowReader::cut_quoted_cell(const char* at, bool quotes_span_lines) {
  const char* close = at + 1;
  bool escaped = false;
  while (true) {
    close = static_cast<const char*>(std::memchr(close, '"', end_ - close));
    if (close == nullptr) {
      return exhausted_ || static_cast<std::size_t>(end_ - at_) >= kLongestRow ? at : nullptr;
    }
    if (close[1] != '"') break;
    escaped = true;
    close += 2;
  }
  const char* after = delimiter_ == ' ' ? close + 1 : after_spaces(close + 1);
  if (after == end_ && !exhausted_) return nullptr;
  if (!ends_cell_[static_cast<unsigned char>(*after)]) return at;
  if (std::any_of(at, close, is_line_end)) {
    if (!quotes_span_lines) return at;
    spans_lines_ = true;
  }
  if (escaped) escaped_.push_back(cells_.size());
  cells_.push_back(trim({at + 1, close}));
  return after;
}

inline const char* RowReader::cut_cell(const char* at, bool quotes_span_lines) {
  at = after_spaces(at);
  if (*at == '"') {
    const char* after = cut_quoted_cell(at, quotes_span_lines);
    if (after != at) return after;
  }
  const char* start = at;
  while (!ends_cell_[static_cast<unsigned char>(*at)]) ++at;
  const auto plain = [](char c) { return static_cast<signed char>(c) > ' '; };
  if (at != start && plain(*start) && plain(at[-1])) {
    cells_.emplace_back(start, at);
  } else {
    cells_.push_back(trim({start, at}));
  }
  return at;
}

const char* RowReader::cut_row(bool quotes_span_lines) {
  cells_.clear();
  escaped_.clear();
  spans_lines_ = false;
  for (const char* at = at_; cells_.size() < kMostColumns;) {
    at = cut_cell(at, quotes_span_lines);
    if (at == nullptr) return nullptr;
    if (delimiter_ == ' ') at = after_spaces(at);
    if (is_line_end(*at)) return end_ - at < 2 && !exhausted_ ? nullptr : at;
    if (delimiter_ != ' ') ++at;
  }
  refuse_data(where(), fmt::format("this row has more than {} cells", format_count(kMostColumns)),
              "save data this wide as an NPY array");
}

bool RowReader::is_stack_of_rows(std::string_view row) const {
  while (!row.empty()) {
    const std::string_view line = row.substr(0, row.find_first_of("\r\n"));
    const std::int64_t cells = std::count(line.begin(), line.end(), delimiter_) + 1;
    if (!line.empty() && cells < std::ssize(cells_)) return false;
    row.remove_prefix(std::min(line.size() + 1, row.size()));
  }
  return cells_.size() > 1;
}

void RowReader::check_text(std::string_view row) const {
  const std::size_t bad = find_non_text(row);
  if (bad == std::string_view::npos) return;
  if (row[bad] == '\0') {
    refuse_data(where(), "there is a NUL byte here: the file is binary, damaged, or in UTF-16",
                kSaveAsUtf8);
  }
  refuse_data(where(),
              fmt::format("the text at {} is not UTF-8; the file may be in Windows-1252",
                          excerpt(row.substr(bad, 16))),
              kSaveAsUtf8);
}

void RowReader::unescape_cells() {
  for (const std::size_t index : escaped_) {
    const std::string_view cell = cells_[index];
    char* const start = buffer_.data() + (cell.data() - buffer_.data());
    char* to = start;
    for (std::size_t from = 0; from < cell.size(); ++from) {
      const char c = cell[from];
      *to++ = c;
      if (c == '"') ++from;
    }
    cells_[index] = {start, to};
  }
}

bool RowReader::read_row() {
  line_ = next_line_;
  const char* stop = cut_row(true);
  if (stop != nullptr && spans_lines_ && is_stack_of_rows({at_, stop})) {
    // Texts hold commas, but hardly a tab on every line; and many tab-separated files never quote.
    if (delimiter_ == '\t') {
      stop = cut_row(false);
    } else if (doubtful_line_ == 0) {
      doubtful_line_ = line_;
    }
  }
  if (stop == nullptr) return false;
  check_text({at_, stop});
  if (spans_lines_) next_line_ += line_ends_in({at_, stop});
  unescape_cells();
  pass_line_end(stop);
  return true;
}

bool RowReader::next() {
  while (at_ != end_ || !exhausted_) {
    if (!read_row()) {
      refill();
      continue;
    }
    // DOS programs end a file with Ctrl-Z.
    const auto filled = [](std::string_view cell) { return !cell.empty() && cell != "\x1a"; };
    if (std::ranges::any_of(cells_, filled)) return true;
  }
  return false;
}

}  // namespace gpurun
