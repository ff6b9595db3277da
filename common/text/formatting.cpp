#include "common/text/formatting.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>

#include "common/text/escape.h"

namespace gpurun {

std::filesystem::path display_path(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path here = std::filesystem::current_path(error);
  const bool starts_here = !error && std::ranges::mismatch(here, path).in1 == here.end();
  return starts_here ? path.lexically_relative(here) : path;
}

std::string format_seconds(double seconds) {
  if (seconds < 9.995) return fmt::format("{:.2f} s", seconds);
  if (seconds < 59.5) return fmt::format("{:.0f} s", seconds);
  const std::int64_t whole = std::llround(std::min(seconds, 1e15));
  if (whole < 3600) return fmt::format("{}m {:02}s", whole / 60, whole % 60);
  return fmt::format("{}h {:02}m", whole / 3600, whole % 3600 / 60);
}

std::string format_table(const std::vector<std::vector<std::string>>& rows,
                         std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths.at(i) = std::max(widths.at(i), display_width(escape(row[i])));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = escape(row[i]);
      const std::string padding(widths[i] - display_width(cell), ' ');
      line += "  " + (alignment[i] == 'r' ? padding + cell : cell + padding);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string format_bar(double done, std::string_view text, std::size_t columns, std::size_t parts) {
  constexpr std::size_t kWidest = 30;
  const std::size_t width = std::min(columns / parts, kWidest);
  std::string bar(static_cast<std::size_t>(done * static_cast<double>(width)), '#');
  bar.resize(width, '-');
  return fmt::format("[{}] {}", bar, text).substr(0, std::max<std::size_t>(columns, 1) - 1);
}

std::string and_list(const std::vector<std::string>& items, const char* last) {
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += i + 1 == items.size() ? last : ", ";
    text += items[i];
  }
  return text;
}

std::string list_names(const std::vector<std::string>& names, std::size_t most) {
  const std::string first = joined(std::span(names).first(std::min(names.size(), most)), ", ");
  return names.size() > most ? first + " and " + std::to_string(names.size() - most) + " more"
                             : first;
}

std::string first_line(const std::string& cause) { return cause.substr(0, cause.find('\n')); }

}  // namespace gpurun
