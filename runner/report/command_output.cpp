#include "runner/report/command_output.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include "runner/launch/pipe.h"

namespace gpurun {
namespace {

// An unbuffered `print` writes its parts one by one, and a busy host may pause between them.
constexpr std::chrono::milliseconds kHoldFor{500};
constexpr std::size_t kMostHeld = std::size_t{1} << 20U;
constexpr std::size_t kMostBacklog = std::size_t{1} << 20U;
constexpr std::size_t kPieceBytes = std::size_t{64} * 1024;

}  // namespace

bool is_same_file(int one, int other) {
  struct stat a {};
  struct stat b {};
  return ::fstat(one, &a) == 0 && ::fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

CommandOutput::CommandOutput(int output, int errors, std::function<void(std::string_view)> copy)
    : descriptors_{output, errors},
      copy_(std::move(copy)),
      same_file_(is_same_file(output, errors)) {}

void CommandOutput::tag_lines(bool tags) {
  tags_ = tags;
  prefixes_.clear();
}

void CommandOutput::set_prefix(int rank, Stream stream, std::string prefix) {
  prefixes_[{rank, stream}] = std::move(prefix);
}

std::string CommandOutput::prefix_of(const Source& source) const {
  if (const auto own = prefixes_.find(source); own != prefixes_.end()) return own->second;
  return tags_ ? fmt::format("[rank {}] ", source.first) : "";
}

CommandOutput::Line& CommandOutput::line_of(Stream stream) {
  return lines_.at(same_file_ || stream == Stream::errors ? 1 : 0);
}

void CommandOutput::take(int rank, Stream stream, std::string_view text, Clock::time_point now) {
  const Source source(rank, stream);
  if (!goes_by_lines()) {
    queue(stream, text);
    line_of(stream).owner = text.ends_with('\n') ? std::nullopt : std::optional(source);
    return;
  }
  Held& held = held_[source];
  while (!text.empty()) {
    const std::size_t end = text.find_first_of("\r\n");
    if (held.text.empty()) held.since = now;
    held.text += text.substr(0, end == std::string_view::npos ? end : end + 1);
    if (end == std::string_view::npos) break;
    show(source, std::exchange(held.text, {}));
    text.remove_prefix(end + 1);
  }
  if (held.text.size() > kMostHeld) show(source, std::exchange(held.text, {}));
}

void CommandOutput::tick(Clock::time_point now) {
  for (auto& [source, held] : held_) {
    if (now - held.since >= kHoldFor) show(source, std::exchange(held.text, {}));
  }
}

/// `text` has a line end or a carriage return nowhere but last.
void CommandOutput::show(const Source& source, std::string_view text) {
  if (text.empty()) return;
  Line& line = line_of(source.second);
  if (text == "\r" && line.owner != source) return;
  // Progress bars draw over each other, as they would without gpurun, but over nothing else.
  if (line.owner != source && !text.ends_with('\r')) end_line(line);
  if (line.owner != source && line.owner && !line.returned) end_line(line);
  const bool is_bare = text == "\n" || text == "\r";
  if (line.owner != source || (line.returned && !is_bare)) {
    queue(source.second, prefix_of(source));
  }
  queue(source.second, text);
  line = text.ends_with('\n') ? Line{} : Line{.owner = source, .returned = text.ends_with('\r')};
}

void CommandOutput::end_line(Line& line) {
  if (line.owner) queue(line.owner->second, "\n");
  line = {};
}

void CommandOutput::end_lines() {
  tick(Clock::now() + kHoldFor);
  if (goes_by_lines()) end_line(line_of(Stream::output));
  end_line(line_of(Stream::errors));
}

void CommandOutput::queue(Stream stream, std::string_view text) {
  const int descriptor = descriptors_.at(stream == Stream::errors ? 1 : 0);
  if (queued_.empty() || queued_.back().descriptor != descriptor ||
      queued_.back().text.size() > kPieceBytes) {
    queued_.push_back({.descriptor = descriptor});
  }
  queued_.back().text += text;
  backlog_ += text.size();
  if (copy_) copy_(text);
}

void CommandOutput::flush(std::chrono::milliseconds timeout) {
  while (!queued_.empty()) {
    const Piece& piece = queued_.front();
    std::string_view rest = std::string_view(piece.text).substr(written_);
    // A reader that has gone misses nothing that the logs do not have.
    if (!write_with_timeout(piece.descriptor, rest, timeout)) rest = {};
    const std::size_t taken = piece.text.size() - rest.size() - written_;
    written_ += taken;
    backlog_ -= taken;
    if (!rest.empty()) return;
    queued_.pop_front();
    written_ = 0;
  }
}

bool CommandOutput::is_behind() const { return backlog_ > kMostBacklog; }

void CommandOutput::watch(std::vector<pollfd>& watched) const {
  if (!queued_.empty()) watched.push_back({.fd = queued_.front().descriptor, .events = POLLOUT});
}

}  // namespace gpurun
