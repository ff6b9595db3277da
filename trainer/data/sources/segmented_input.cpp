#include "trainer/data/sources/segmented_input.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "common/core/files.h"
#include "trainer/data/sources/csv/csv_reader.h"
#include "trainer/data/sources/csv/layout.h"

namespace gpurun {
namespace {

using namespace std::literals;
namespace fs = std::filesystem;

constexpr std::size_t kSegmentBytes = 1U << 20U;
/// The layout is detected from the first segment, which is therefore given longer to fill.
constexpr auto kFirstPause = 50ms;
constexpr auto kPause = 2ms;
constexpr auto kLongestFilling = 200ms;

/// The end of the line that starts at `from`, past its LF, CRLF or CR.
std::size_t after_line(std::string_view text, std::size_t from) {
  const auto is_end = [](char c) { return c == '\n' || c == '\r'; };
  const auto end = static_cast<std::size_t>(std::find_if(text.begin() + from, text.end(), is_end) -
                                            text.begin());
  return std::min(end + (text.substr(end).starts_with("\r\n") ? 2 : 1), text.size());
}

std::size_t after_lines(std::string_view text, std::int64_t lines) {
  std::size_t at = 0;
  for (; lines > 0 && at < text.size(); --lines) at = after_line(text, at);
  return at;
}

/// The size of the whole lines at its start. A CR at the very end may be half of a line end.
std::size_t whole_lines(std::string_view text) {
  if (text.ends_with('\r')) text.remove_suffix(1);
  return text.find_last_of("\r\n") + 1;
}

/// Whether the text so far has only what comes before the first key of some JSON.
bool may_open_json(std::string_view text) {
  constexpr std::size_t kLongestOpening = 100;
  return (text.starts_with('[') || text.starts_with('{')) && text.size() < kLongestOpening &&
         text.find_first_not_of("[{ \t\r\n") == std::string_view::npos;
}

/// Whether it is an array or an indented object, which cannot be cut at a line's end.
bool spans_lines_as_json(std::string_view text) {
  return starts_as_json(text) && text.find_first_of("[\n") < text.find('"');
}

}  // namespace

SegmentedInput::SegmentedInput(const fs::path& input, const std::string& encoding)
    : path_(input), name_(name_of_input(input)), pipe_(ByteStream(input).pipe()) {
  if (!pipe_) return;
  while ((raw_.size() < 2 || TextDecoder::needs_more_than(raw_)) && !ended_) receive();
  if (raw_.starts_with("\x1f\x8b")) {
    pipe_.reset();
    return;
  }
  decoder_.emplace(raw_, encoding).decode(raw_, rest_, ended_);
  if (rest_.starts_with(kByteOrderMark)) rest_.erase(0, kByteOrderMark.size());
  while (!ended_ && may_open_json(rest_)) receive();
  if (spans_lines_as_json(rest_)) {
    pipe_.reset();
    return;
  }
  file_ = Descriptor(::memfd_create("segment", MFD_CLOEXEC));
  if (!file_) throw_errno(name_, "buffer it");
  path_ = fmt::format("/proc/self/fd/{}", file_.get());
  take_lines(kFirstPause);
}

bool SegmentedInput::has_one_line() const { return after_line(segment_, 0) == segment_.size(); }

bool SegmentedInput::would_wait() const {
  return pipe_ && !ended_ && !pipe_->has_data(received_, kPause);
}

void SegmentedInput::receive() {
  std::array<char, 1U << 16U> bytes;
  const std::size_t count = pipe_->read_at(received_, bytes, name_);
  received_ += count;
  raw_.append(bytes.data(), count);
  ended_ = count == 0;
  if (decoder_) decoder_->decode(raw_, rest_, ended_);
}

void SegmentedInput::take_lines(std::chrono::milliseconds pause) {
  // Lines that were held back are no news. A row that is too long is for the reader to refuse.
  const std::size_t held = std::exchange(held_bytes_, 0);
  while (!ended_ && whole_lines(rest_) <= held && rest_.size() <= held + kLongestRow) receive();
  const auto deadline = std::chrono::steady_clock::now() + kLongestFilling;
  while (!ended_ && rest_.size() < held + kSegmentBytes &&
         std::chrono::steady_clock::now() < deadline && pipe_->has_data(received_, pause)) {
    receive();
  }
  const std::size_t whole = whole_lines(rest_);
  const std::size_t taken = ended_ || whole <= held ? rest_.size() : whole;
  segment_.append(rest_, 0, taken);
  rest_.erase(0, taken);
  write_segment();
}

void SegmentedInput::write_segment(std::string_view ending) {
  if (::ftruncate(file_.get(), 0) != 0 || ::lseek(file_.get(), 0, SEEK_SET) != 0) {
    throw_errno(name_, "buffer it");
  }
  write_all(file_.get(), kByteOrderMark, name_);
  write_all(file_.get(), segment_, name_);
  write_all(file_.get(), ending, name_);
}

void SegmentedInput::extend() { take_lines(kFirstPause); }

void SegmentedInput::advance(std::int64_t repeated_lines) {
  const std::size_t kept = after_lines(segment_, repeated_lines);
  for (std::size_t at = kept; at < segment_.size(); at = after_line(segment_, at)) ++dropped_lines_;
  segment_.resize(kept);
  take_lines(kPause);
}

void SegmentedInput::end_with_a_row(const TableLayout& layout) {
  if (is_last() || layout.is_typed()) return;
  std::size_t finished = segment_.size();
  if (segment_.find('"') != std::string::npos) {
    // One more quote closes a cell that is open, and is otherwise a row of its own. Either way the
    // last row starts where the finished ones end, by the reader's own rules for stray quotes.
    write_segment("\"\n");
    std::int64_t last_line = 1;
    CsvReader reader(path_, layout.delimiter);
    while (reader.next()) last_line = reader.line();
    finished = after_lines(segment_, last_line - 1);
  }
  const std::string_view rows = std::string_view(segment_).substr(0, finished);
  const std::size_t last = rows.find_last_not_of("\r\n");
  if (layout.columns == 1) finished = last == std::string_view::npos ? 0 : after_line(rows, last);
  rest_.insert(0, segment_, finished);
  held_bytes_ = segment_.size() - finished;
  segment_.resize(finished);
  write_segment();
}

std::string SegmentedInput::relocated(std::string text, const std::string& own_name) const {
  const std::size_t at = text.find(own_name);
  if (at == std::string::npos) return text;
  const char* after = text.data() + at + own_name.size();
  std::string place = name_;
  std::int64_t line = 0;
  if (*after == ':') {
    const char* end = std::from_chars(after + 1, text.data() + text.size(), line).ptr;
    if (line > 0) place += fmt::format(":{}", line + dropped_lines_);
    if (line > 0) after = end;
  }
  return text.substr(0, at) + place + after;
}

Error SegmentedInput::relocated(const Error& error) const {
  std::vector<Diagnosis> diagnoses = error.diagnoses();
  if (!pipe_) return Error(diagnoses);
  for (Diagnosis& diagnosis : diagnoses) {
    diagnosis.where = relocated(diagnosis.where, path_.string());
    diagnosis.cause = relocated(diagnosis.cause, path_.string());
  }
  return Error(diagnoses);
}

Notice SegmentedInput::relocated(Notice notice) const {
  if (!pipe_) return notice;
  for (const std::string& own_name : {path_.string(), path_.filename().string()}) {
    if (notice.message.starts_with(own_name + ":") || notice.message.starts_with(own_name + " ")) {
      notice.message = relocated(notice.message, own_name);
    }
  }
  return notice;
}

}  // namespace gpurun
