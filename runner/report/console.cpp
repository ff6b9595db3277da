#include "runner/report/console.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "common/core/error.h"
#include "common/text/escape.h"
#include "runner/launch/pipe.h"
#include "runner/launch/process_spec.h"

namespace gpurun {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";
constexpr std::size_t kMostQueued = std::size_t{16} << 20U;
// The last lines matter most, and someone may be reading the first in a pager.
constexpr std::chrono::hours kLastFlushTimeout{1};

}  // namespace

Console::Console(int descriptor)
    : descriptor_(descriptor),
      terminal_(::isatty(descriptor) != 0 && own_variable("TERM") != "dumb"),
      coloured_(terminal_ && own_variable("NO_COLOR").empty()) {}

Console::~Console() {
  show_status("");
  flush(kLastFlushTimeout);
}

std::size_t Console::columns() const {
  winsize size{};
  return ::ioctl(descriptor_, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void Console::print(std::string_view lines) {
  const std::string text = escape_lines(lines);
  log(text);
  queue(text);
}

void Console::print_result(std::string_view text) {
  log(text);
  gpurun::print_result(text);
}

void Console::keep_log(const std::filesystem::path& file) {
  log_.emplace(file);
  log(std::exchange(unlogged_, {}));
}

void Console::log(std::string_view text) {
  if (!log_ && unlogged_.size() < kMostQueued) unlogged_ += text;
  try {
    if (log_) log_->append(text);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the run's other files tell of the disk.
  }
}

void Console::announce(const Notice& fallback) {
  print_labelled("33", "fallback:", escape(fallback.message), fallback.remedy);
}

void Console::warn(const Notice& warning) {
  print_labelled("33", "warning:", escape(warning.message), warning.remedy);
}

void Console::complain(const Diagnosis& diagnosis) {
  const std::string place = diagnosis.where.empty() ? "" : escape(diagnosis.where) + ": ";
  print_labelled("31", "error:", place + escape_lines(diagnosis.cause), diagnosis.remedy);
}

void Console::print_labelled(std::string_view colour, std::string_view label,
                             const std::string& text, const std::string& remedy) {
  std::string rest = fmt::format(" {}\n", text);
  if (!remedy.empty()) rest += fmt::format("  fix: {}\n", escape_lines(remedy));
  log(std::string(label) + rest);
  queue(coloured_ ? fmt::format("\x1b[1;{}m{}\x1b[0m{}", colour, label, rest)
                  : std::string(label) + rest);
}

void Console::show_status(std::string line) {
  // While the reader is behind, a newer status would only lengthen the queue.
  if (!terminal_ || line == status_ || (!queued_.empty() && !line.empty())) return;
  status_ = std::move(line);
  queued_ += std::string(kEraseLine) + status_;
  flush();
}

void Console::queue(const std::string& text) {
  if (queued_.size() > kMostQueued) return;
  if (!status_.empty()) queued_ += kEraseLine;
  queued_ += text + status_;
  flush();
}

void Console::flush(std::chrono::milliseconds timeout) {
  std::string_view rest = queued_;
  if (!write_with_timeout(descriptor_, rest, timeout)) rest = {};
  queued_.erase(0, queued_.size() - rest.size());
}

void print_result(std::string_view text) {
  // EIO is a terminal that has been closed.
  if (!write_with_timeout(STDOUT_FILENO, text, kLastFlushTimeout) && errno != EPIPE &&
      errno != EIO) {
    throw_errno("standard output", "write");
  }
}

}  // namespace gpurun
