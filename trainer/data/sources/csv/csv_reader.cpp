#include "trainer/data/sources/csv/csv_reader.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/sources/csv/byte_marks.h"
#include "trainer/data/sources/file_types.h"
#include "trainer/data/sources/table/cells.h"
#include "trainer/data/sources/table/scanning.h"

namespace gpurun {
namespace {

constexpr std::size_t kFirstBuffer = 1U << 17U;

bool is_line_end(char c) { return c == '\n' || c == '\r'; }

std::int64_t line_ends_in(std::string_view text) {
  std::int64_t count = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (is_line_end(text[i]) && !text.substr(i).starts_with("\r\n")) ++count;
  }
  return count;
}

std::string_view trim_quickly(std::string_view cell) {
  const auto plain = [](char c) { return static_cast<signed char>(c) > ' '; };
  return !cell.empty() && plain(cell.front()) && plain(cell.back()) ? cell : trim(cell);
}

/// Takes the quotes off the cells that start and end with one. False if the row has others.
bool unquote(std::span<std::string_view> cells, int quotes) {
  for (std::string_view& cell : cells) {
    if (cell.size() < 2 || cell.front() != '"' || cell.back() != '"') continue;
    cell = trim_quickly({cell.data() + 1, cell.size() - 2});
    quotes -= 2;
  }
  return quotes == 0;
}

}  // namespace

CsvReader::CsvReader(const std::filesystem::path& path, char delimiter, std::int64_t skipped_lines,
                     const std::string& encoding)
    : stream_(path, encoding),
      delimiter_(delimiter),
      buffer_(kFirstBuffer + kMarkedBytes),
      at_(buffer_.data()),
      end_(at_) {
  for (const char c : {'\n', '\r', delimiter}) ends_cell_[static_cast<unsigned char>(c)] = true;
  if (is_aligning(delimiter)) ends_cell_[' '] = ends_cell_['\t'] = true;
  std::string_view start = stream_.start();
  take(start, kByteOrderMark);
  refuse_foreign_format(start, bytes().name());
  if (starts_as_array(start)) {
    refuse_data(bytes().name(), "this is an array, not a table",
                "name arrays as `{inputs: FILE, targets: FILE}`");
  }
  refill();
  while (std::string_view(at_, end_).starts_with(kByteOrderMark)) at_ += kByteOrderMark.size();
  while (next_line_ <= skipped_lines && (at_ != end_ || !exhausted_)) skip_line();
}

std::string CsvReader::where() const { return fmt::format("{}:{}", bytes().name(), line_); }

void CsvReader::refuse_long_row() {
  line_ = next_line_;
  refuse_data(where(), fmt::format("this row is longer than {}", format_bytes(kLongestRow)),
              "check that the file is a table");
}

void CsvReader::refill() {
  constexpr std::size_t kLargestBuffer = kLongestRow + kShortRest;
  const auto kept = static_cast<std::size_t>(end_ - at_);
  if (kept >= kLargestBuffer) refuse_long_row();
  std::memmove(buffer_.data(), at_, kept);
  if (kept * 2 >= buffer_.size()) buffer_.resize(std::min(kept * 4, kLargestBuffer) + kMarkedBytes);
  const auto room = std::span(buffer_).subspan(kept, buffer_.size() - kMarkedBytes - kept);
  const std::size_t count = stream_.read(room);
  exhausted_ = count < room.size();
  buffer_[kept + count] = '\n';
  at_ = buffer_.data();
  end_ = at_ + kept + count;
}

void CsvReader::pass_line_end(const char* at) {
  if (at != end_) at += at[0] == '\r' && at[1] == '\n' && at + 1 != end_ ? 2 : 1;
  at_ = at;
  ++next_line_;
}

void CsvReader::skip_line() {
  const char* at = std::find_if(at_, end_, is_line_end);
  // A '\r' at the buffer's end may be half of a line end.
  if (end_ - at < 2 && !exhausted_) {
    refill();
  } else {
    pass_line_end(at);
  }
}

const char* CsvReader::after_spaces(const char* at) const {
  while (*at == ' ' || (*at == '\t' && delimiter_ != '\t')) ++at;
  return at;
}

const char* CsvReader::cut_quoted_cell(const char* at, bool quotes_span_lines, char escape) {
  const char* close = at + 1;
  bool escaped = false;
  for (;; close += 2, escaped = true) {
    close = std::find_if(close, end_, [&](char c) { return c == '"' || c == escape; });
    if (close == end_ || (close + 1 == end_ && *close != '"')) {
      return exhausted_ || static_cast<std::size_t>(end_ - at_) >= kLongestRow ? at : nullptr;
    }
    if (*close == '"' && (escape != '"' || close[1] != '"')) break;
  }
  const char* after = is_aligning(delimiter_) ? close + 1 : after_spaces(close + 1);
  if (after == end_ && !exhausted_) return nullptr;
  if (!ends_cell_[static_cast<unsigned char>(*after)]) return at;
  if (delimiter_ == kWideGaps && *after == ' ' &&
      !ends_cell_[static_cast<unsigned char>(after[1])]) {
    return at;
  }
  if (std::any_of(at, close, is_line_end)) {
    if (!quotes_span_lines) return at;
    spans_lines_ = true;
  }
  if (escaped) escaped_.emplace_back(cells_.size(), escape);
  cells_.push_back(trim({at + 1, close}));
  return after;
}

inline const char* CsvReader::cut_cell(const char* at, bool quotes_span_lines) {
  at = after_spaces(at);
  if (*at == '"') {
    const char* after = cut_quoted_cell(at, quotes_span_lines, '"');
    if (after == at) after = cut_quoted_cell(at, false, '\\');
    if (after != at) return after;
  }
  const char* start = at;
  while (!ends_cell_[static_cast<unsigned char>(*at)]) ++at;
  while (delimiter_ == kWideGaps && *at == ' ' && !ends_cell_[static_cast<unsigned char>(at[1])]) {
    for (++at; !ends_cell_[static_cast<unsigned char>(*at)];) ++at;
  }
  cells_.push_back(trim_quickly({start, at}));
  return at;
}

const char* CsvReader::cut_simple_row(bool& is_ascii) {
  const char* start = at_;
  std::size_t count = 0;
  std::uint64_t padding = 0;
  std::uint64_t foreign = 0;
  int quotes = 0;
  const char* stop = nullptr;
  for (const char* part = at_; stop == nullptr; part += kMarkedBytes) {
    if (count + kMarkedBytes >= simple_cells_.size()) {
      if (count + kMarkedBytes >= kMostColumns) return nullptr;
      simple_cells_.resize(std::min(2 * (count + kMarkedBytes), kMostColumns));
    }
    const ByteMarks marks = marks_of(part, delimiter_);
    const std::uint64_t in_row = ~marks.line_ends & (marks.line_ends - 1);
    const std::uint64_t ends = marks.delimiters | marks.line_ends;
    // A blank at the edge of these bytes counts as one at the edge of a cell.
    constexpr std::uint64_t kEdges = 1U | std::uint64_t{1} << 63U;
    padding |= marks.blanks & ~ends & (ends << 1U | ends >> 1U | kEdges) & in_row;
    foreign |= marks.foreign & in_row;
    if ((marks.quotes & in_row) != 0) quotes += std::popcount(marks.quotes & in_row);
    std::string_view* cell = simple_cells_.data() + count;
    for (std::uint64_t bits = marks.delimiters & in_row; bits != 0; bits &= bits - 1) {
      const char* const end = part + std::countr_zero(bits);
      *cell++ = {start, end};
      start = end + 1;
    }
    if (marks.line_ends != 0) {
      stop = part + std::countr_zero(marks.line_ends);
      *cell++ = {start, stop};
    }
    count = cell - simple_cells_.data();
  }
  const std::span cells(simple_cells_.data(), count);
  if (padding != 0) {
    // A quote after a no-break space opens no cell.
    if (foreign != 0 && quotes > 0) return nullptr;
    for (std::string_view& cell : cells) cell = trim_quickly(cell);
  }
  if (quotes > 0 && !unquote(cells, quotes)) return nullptr;
  row_ = cells;
  is_ascii = foreign == 0;
  return stop;
}

const char* CsvReader::cut_row(bool quotes_span_lines) {
  cells_.clear();
  escaped_.clear();
  spans_lines_ = false;
  for (const char* at = at_; cells_.size() < kMostColumns;) {
    at = cut_cell(at, quotes_span_lines);
    if (at == nullptr) return nullptr;
    if (is_aligning(delimiter_)) at = after_spaces(at);
    if (is_line_end(*at)) return end_ - at < 2 && !exhausted_ ? nullptr : at;
    if (!is_aligning(delimiter_)) ++at;
  }
  refuse_data(where(), fmt::format("this row has more than {} cells", format_count(kMostColumns)),
              "save data this wide as an NPY array");
}

bool CsvReader::is_stack_of_rows(std::string_view row) const {
  const auto shape = [](std::string_view cell) {
    return parse_number(trim(cell)) ? 0 : cell.find(' ') == std::string_view::npos ? 1 : 2;
  };
  while (!row.empty()) {
    std::string_view line = take_while(row, [](char c) { return !is_line_end(c); });
    take_while(row, is_line_end);
    if (std::ranges::count(line, delimiter_) + 1 != std::ssize(cells_)) return false;
    // Prose has commas too, but hardly tabs.
    for (const std::string_view own : cells_) {
      const std::string_view cell = take_while(line, [&](char c) { return c != delimiter_; });
      take(line, delimiter_);
      if (delimiter_ != '\t' && line_ends_in(own) == 0 && shape(cell) != shape(own)) return false;
    }
  }
  return cells_.size() > 1;
}

std::string_view CsvReader::untrimmed(std::string_view cell) const {
  if (cell.empty() || is_aligning(delimiter_)) return cell;
  std::string_view before(buffer_.data(), cell.data() - buffer_.data());
  std::string_view after(before.end() + cell.size(), end_);
  for (std::size_t rest = SIZE_MAX; rest > before.size() + after.size();) {
    rest = before.size() + after.size();
    for (const std::string_view space : {" ", "\t", "\xC2\xA0"}) {
      if (space.front() == delimiter_) continue;
      while (before.ends_with(space)) before.remove_suffix(space.size());
      while (after.starts_with(space)) after.remove_prefix(space.size());
    }
  }
  return {before.end(), after.begin()};
}

void CsvReader::unescape_cells() {
  for (const auto& [index, escape] : escaped_) {
    const std::string_view cell = untrimmed(cells_[index]);
    char* const start = buffer_.data() + (cell.data() - buffer_.data());
    char* to = start;
    for (std::size_t from = 0; from < cell.size(); ++from) {
      const std::string_view next = cell.substr(from + 1, 1);
      if (cell[from] == escape && (next == "\"" || next.starts_with(escape))) ++from;
      *to++ = cell[from];
    }
    *to = '"';  // `untrimmed` stops there.
    cells_[index] = trim({start, to});
  }
}

bool CsvReader::read_row() {
  line_ = next_line_;
  // Files that were joined end to end each bring their mark.
  if (*at_ == kByteOrderMark.front() && std::string_view(at_, end_).starts_with(kByteOrderMark)) {
    at_ += kByteOrderMark.size();
  }
  starts_with_quote_ = *at_ == '"';
  spans_lines_ = false;
  bool is_ascii = false;
  const char* stop = is_aligning(delimiter_) ? nullptr : cut_simple_row(is_ascii);
  const bool simple = stop != nullptr;
  if (!simple) stop = cut_row(true);
  if (stop != nullptr && spans_lines_ && is_stack_of_rows({at_, stop})) {
    // Many tab-separated files never quote.
    if (delimiter_ == '\t') {
      stop = cut_row(false);
    } else if (doubtful_line_ == 0) {
      doubtful_line_ = line_;
    }
  }
  if (stop == nullptr || (end_ - stop < kShortRest + 2 && !exhausted_)) return false;
  if (static_cast<std::size_t>(stop - at_) > kLongestRow) refuse_long_row();
  if (!is_ascii && find_non_text({at_, stop}) != std::string_view::npos)
    stream_.require_text({at_, stop}, where());
  if (spans_lines_) next_line_ += line_ends_in({at_, stop});
  if (!simple) {
    unescape_cells();
    row_ = cells_;
  }
  pass_line_end(stop);
  return true;
}

bool CsvReader::next() {
  follows_blank_ = false;
  while (at_ != end_ || !exhausted_) {
    if (!read_row()) {
      refill();
      continue;
    }
    // DOS programs end a file with Ctrl-Z.
    const auto filled = [](std::string_view cell) { return !cell.empty() && cell != "\x1a"; };
    if (std::ranges::any_of(row_, filled)) return true;
    // In a table of one column, `""` is how a missing value is told from a blank line.
    if (columns_ == 1 &&
        (starts_with_quote_ || (gaps_too_ && !std::all_of(at_, end_, is_line_end))))
      return true;
    if (columns_ > 1 && gaps_too_ && row_.size() >= columns_) return true;
    follows_blank_ = true;
  }
  return false;
}

}  // namespace gpurun
