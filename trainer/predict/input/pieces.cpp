#include "trainer/predict/input/pieces.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "common/core/files.h"
#include "trainer/data/source/byte_stream.h"
#include "trainer/data/source/pipe_input.h"
#include "trainer/data/table/rows/layout.h"
#include "trainer/data/table/rows/row_reader.h"

namespace gpurun {
namespace {

using namespace std::literals;
namespace fs = std::filesystem;

constexpr std::size_t kPieceBytes = 1U << 20U;
/// The layout is detected from the first piece, which is therefore given longer to fill.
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

}  // namespace

std::string start_of(const fs::path& input) {
  ByteStream stream(input);
  std::string start(256, '\0');
  std::size_t size = stream.read(std::span(start).first(2));
  // IDX, PNG, NPY and JPEG. Text may have no more to give for now.
  constexpr auto kBinary = "\0\x89\x93\xff"sv;
  if (!stream.is_pipe() || kBinary.find(start.front()) != std::string_view::npos) {
    size += stream.read(std::span(start).subspan(size));
  }
  start.resize(size);
  return start;
}

Pieces::Pieces(const fs::path& input, const std::string& encoding)
    : path_(input), name_(name_of_input(input)) {
  if (!ByteStream(input).is_pipe()) return;
  watched_ = Descriptor(is_standard_input(input)
                            ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                            : ::open(input.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!watched_ || ::fstat(watched_.get(), &status) != 0) throw_errno(name_, "open it");
  pipe_ = PipeInput::of(Descriptor(), status);
  while ((raw_.size() < 2 || TextDecoder::needs_more_than(raw_)) && !ended_) receive();
  if (raw_.starts_with("\x1f\x8b")) {
    pipe_.reset();
    return;
  }
  decoder_.emplace(raw_, encoding).decode(raw_, rest_, ended_);
  if (rest_.starts_with(kByteOrderMark)) rest_.erase(0, kByteOrderMark.size());
  file_ = Descriptor(::memfd_create("piece", MFD_CLOEXEC));
  if (!file_) throw_errno(name_, "buffer it");
  path_ = fmt::format("/proc/self/fd/{}", file_.get());
  take_lines(kFirstPause);
}

bool Pieces::has_one_line() const { return after_line(piece_, 0) == piece_.size(); }

bool Pieces::has_data(std::chrono::milliseconds patience) const {
  pollfd wanted{.fd = watched_.get(), .events = POLLIN};
  return ::poll(&wanted, 1, static_cast<int>(patience.count())) > 0;
}

bool Pieces::would_wait() const { return pipe_ && !ended_ && !has_data(kPause); }

void Pieces::receive() {
  std::array<char, 1U << 16U> bytes;
  const std::size_t count = pipe_->read_at(received_, bytes, name_);
  received_ += count;
  raw_.append(bytes.data(), count);
  ended_ = count == 0;
  if (decoder_) decoder_->decode(raw_, rest_, ended_);
}

void Pieces::take_lines(std::chrono::milliseconds pause) {
  // Lines that were held back are no news. A row that is too long is for the reader to refuse.
  const std::size_t held = std::exchange(held_bytes_, 0);
  while (!ended_ && whole_lines(rest_) <= held && rest_.size() <= held + kLongestRow) receive();
  const auto deadline = std::chrono::steady_clock::now() + kLongestFilling;
  while (!ended_ && rest_.size() < held + kPieceBytes &&
         std::chrono::steady_clock::now() < deadline && has_data(pause)) {
    receive();
  }
  const std::size_t whole = whole_lines(rest_);
  const std::size_t taken = ended_ || whole <= held ? rest_.size() : whole;
  piece_.append(rest_, 0, taken);
  rest_.erase(0, taken);
  publish();
}

void Pieces::publish(std::string_view ending) {
  if (::ftruncate(file_.get(), 0) != 0 || ::lseek(file_.get(), 0, SEEK_SET) != 0) {
    throw_errno(name_, "buffer it");
  }
  write_all(file_.get(), kByteOrderMark, name_);
  write_all(file_.get(), piece_, name_);
  write_all(file_.get(), ending, name_);
}

void Pieces::extend() { take_lines(kFirstPause); }

void Pieces::advance(std::int64_t repeated_lines) {
  const std::size_t kept = after_lines(piece_, repeated_lines);
  for (std::size_t at = kept; at < piece_.size(); at = after_line(piece_, at)) ++dropped_lines_;
  piece_.resize(kept);
  take_lines(kPause);
}

void Pieces::end_with_a_row(const Layout& layout) {
  if (is_last()) return;
  std::size_t finished = piece_.size();
  if (piece_.find('"') != std::string::npos) {
    // One more quote closes a cell that is open, and is otherwise a row of its own. Either way the
    // last row starts where the finished ones end, by the reader's own rules for stray quotes.
    publish("\"\n");
    std::int64_t last_line = 1;
    RowReader reader(path_, layout.delimiter);
    while (reader.next()) last_line = reader.line();
    finished = after_lines(piece_, last_line - 1);
  }
  const std::string_view rows = std::string_view(piece_).substr(0, finished);
  const std::size_t last = rows.find_last_not_of("\r\n");
  if (layout.columns == 1) finished = last == std::string_view::npos ? 0 : after_line(rows, last);
  rest_.insert(0, piece_, finished);
  held_bytes_ = piece_.size() - finished;
  piece_.resize(finished);
  publish();
}

std::string Pieces::restated(std::string text, const std::string& own_name) const {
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

Error Pieces::restated(const Error& error) const {
  std::vector<Diagnosis> diagnoses = error.diagnoses();
  if (!pipe_) return Error(diagnoses);
  for (Diagnosis& diagnosis : diagnoses) {
    diagnosis.where = restated(diagnosis.where, path_.string());
    diagnosis.cause = restated(diagnosis.cause, path_.string());
  }
  return Error(diagnoses);
}

Notice Pieces::restated(Notice notice) const {
  if (!pipe_) return notice;
  for (const std::string& own_name : {path_.string(), path_.filename().string()}) {
    if (notice.message.starts_with(own_name + ":") || notice.message.starts_with(own_name + " ")) {
      notice.message = restated(notice.message, own_name);
    }
  }
  return notice;
}

}  // namespace gpurun
