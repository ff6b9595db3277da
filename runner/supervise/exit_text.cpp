#include "runner/supervise/exit_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <sstream>
#include <vector>

#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"

namespace gpurun {
namespace {

constexpr std::string_view kLogHeading = "\n  its log ends:";
constexpr std::string_view kLogLine = "\n    ";

}  // namespace

std::string describe_exit(const Exited& exited) {
  if (exited.out_of_memory) {
    return "was killed by the kernel because the host's memory ran out" +
           (exited.memory_limit
                ? fmt::format(" (the cgroup's limit is {})", format_bytes(*exited.memory_limit))
                : "");
  }
  if (exited.status.signal == 0) return fmt::format("exited with code {}", exited.status.code);
  return fmt::format("was killed by signal {} ({})", exited.status.signal,
                     signal_name(exited.status.signal));
}

std::string signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

std::string quote_log(std::string_view log, std::size_t most_lines) {
  constexpr std::size_t kLongestLine = 600;
  const std::vector<std::string_view> lines = split(log, '\n');
  std::string text(lines.empty() ? "" : kLogHeading);
  for (std::string_view line : std::span(lines).last(std::min(lines.size(), most_lines))) {
    // Of a progress bar, what a terminal would show.
    if (const auto drawn = split(line, '\r'); !drawn.empty()) line = drawn.back();
    text += fmt::format("{}{}{}", kLogLine, line.substr(0, kLongestLine),
                        line.size() > kLongestLine ? "..." : "");
  }
  return text;
}

std::string quote_in_line(std::string_view log) {
  constexpr std::size_t kMostWords = 70;
  constexpr std::size_t kLongestWord = 200;
  std::vector<std::string> words;
  std::istringstream stream{std::string(log)};
  for (std::string word; words.size() <= kMostWords && stream >> word;) {
    // Open MPI puts its messages between rules.
    if (!word.starts_with("-----")) words.push_back(word.substr(0, kLongestWord));
  }
  if (words.size() > kMostWords) words.back() = "...";
  return words.empty() ? "" : fmt::format(", after \"{}\"", joined(words, " "));
}

std::string without_log(std::string cause) {
  const std::size_t start = cause.find(kLogHeading);
  if (start == std::string::npos) return cause;
  std::size_t end = start + kLogHeading.size();
  while (std::string_view(cause).substr(end).starts_with(kLogLine)) {
    end = std::min(cause.find('\n', end + 1), cause.size());
  }
  return cause.erase(start, end - start);
}

}  // namespace gpurun
