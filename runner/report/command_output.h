#pragma once

#include <poll.h>

#include <array>
#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runner/supervise/attempt.h"

namespace gpurun {

/// Whether both descriptors lead to the same terminal, pipe or file.
[[nodiscard]] bool is_same_file(int one, int other);

/// Passes the workers' standard output and error on to two descriptors. With several workers each
/// line gets its rank, and no two are mixed; one worker's bytes stay as they are. Nothing is
/// dropped unless the reader has gone, and only `flush` ever waits.
class CommandOutput {
 public:
  using Clock = std::chrono::steady_clock;

  /// `copy` gets all that goes to either.
  CommandOutput(int output, int errors, std::function<void(std::string_view)> copy = {});

  /// From now on, and without any earlier `set_prefix`.
  void tag_lines(bool tags);
  /// Starts that stream's lines, in place of the rank, and also with only one worker.
  void set_prefix(int rank, Stream stream, std::string prefix);
  void take(int rank, Stream stream, std::string_view text, Clock::time_point now);
  /// Shows the lines that have been left unfinished for a moment, such as a prompt.
  void tick(Clock::time_point now);
  /// Shows all that is held back, and leaves standard error at the start of a line.
  void end_lines();
  /// Writes as much as the readers take without pausing for longer than `timeout`.
  void flush(std::chrono::milliseconds timeout = {});

  [[nodiscard]] bool is_behind() const;
  void watch(std::vector<pollfd>& watched) const;

 private:
  using Source = std::pair<int, Stream>;
  struct Held {
    std::string text;
    Clock::time_point since;
  };
  /// The line that a descriptor is in.
  struct Line {
    std::optional<Source> owner;  ///< None at the start of an empty one.
    bool returned = false;        ///< After a carriage return, so it is about to be drawn again.
  };
  struct Piece {
    int descriptor = -1;
    std::string text;
  };

  void show(const Source& source, std::string_view text);
  void end_line(Line& line);
  void queue(Stream stream, std::string_view text);
  [[nodiscard]] bool goes_by_lines() const { return tags_ || !prefixes_.empty(); }
  [[nodiscard]] std::string prefix_of(const Source& source) const;
  [[nodiscard]] Line& line_of(Stream stream);

  std::array<int, 2> descriptors_;
  std::function<void(std::string_view)> copy_;
  bool same_file_ = false;  ///< Both are the same terminal or file.
  bool tags_ = false;
  std::map<Source, std::string> prefixes_;
  std::array<Line, 2> lines_;
  std::map<Source, Held> held_;
  std::deque<Piece> queued_;
  std::size_t written_ = 0;  ///< Of the queue's first piece.
  std::size_t backlog_ = 0;
};

}  // namespace gpurun
