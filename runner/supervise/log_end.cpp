#include "runner/supervise/log_end.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>
#include <vector>

#include "runner/devices/system_file.h"

namespace gpurun {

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
