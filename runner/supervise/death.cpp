#include "runner/supervise/death.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "runner/devices/system_file.h"
#include "trainer/core/units.h"

namespace gpurun {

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
  std::string text = lines.empty() ? "" : "\n  its log ends:";
  for (std::string_view line : std::span(lines).last(std::min(lines.size(), most_lines))) {
    // Of a progress bar, what a terminal would show.
    if (const auto drawn = split(line, '\r'); !drawn.empty()) line = drawn.back();
    text += fmt::format("\n    {}{}", line.substr(0, kLongestLine),
                        line.size() > kLongestLine ? "..." : "");
  }
  return text;
}

}  // namespace gpurun
