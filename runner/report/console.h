#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "common/core/error.h"
#include "common/core/notice.h"
#include "runner/report/log_file.h"

namespace gpurun {

/// Messages and progress on a stream, which is standard error in the program. A reader that is
/// slow or gone never holds up the run: what it cannot take now is kept for later, or dropped.
class Console {
 public:
  explicit Console(int descriptor);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  /// Whether a line can be redrawn.
  [[nodiscard]] bool is_terminal() const { return terminal_; }
  [[nodiscard]] std::size_t columns() const;

  /// Whole lines, which are escaped here.
  void print(std::string_view lines);
  void announce(const Notice& fallback);
  void warn(const Notice& warning);
  void complain(const Diagnosis& diagnosis);
  /// On a terminal, replaces the line below all others; an empty one removes it.
  void show_status(std::string line);

  /// As `print_result`, but it is part of the log.
  void print_result(std::string_view text);

  /// Copies all lines, those so far and those to come, to the end of that file.
  void keep_log(const std::filesystem::path& file);
  /// Adds to the log what has been shown in another way.
  void log(std::string_view text);
  /// The descriptor has been redirected.
  void leave_terminal() { terminal_ = coloured_ = false; }

  /// Writes as much as the reader takes without pausing for longer than `timeout`.
  void flush(std::chrono::milliseconds timeout = {});

 private:
  void print_labelled(std::string_view colour, std::string_view label, const std::string& text,
                      const std::string& remedy);
  void queue(const std::string& text);

  int descriptor_;
  bool terminal_;
  bool coloured_;
  std::string status_;
  std::string queued_;
  std::string unlogged_;  ///< Until there is a log.
  std::optional<LogFile> log_;
};

/// Writes a command's result to standard output. A reader that has gone is no error.
void print_result(std::string_view text);

}  // namespace gpurun
