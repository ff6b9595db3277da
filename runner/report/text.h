#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "runner/launch/shell_word.h"

// Text as a terminal shows it.
namespace gpurun {

/// `text` with whatever could steer a terminal written out as an escape: control characters, marks
/// that reverse the direction of writing, and bytes that are not UTF-8.
[[nodiscard]] std::string harmless(std::string_view text);
/// The same, but line ends stay.
[[nodiscard]] std::string harmless_lines(std::string_view text);

/// Relative, if it lies below the current folder.
[[nodiscard]] std::filesystem::path shown(const std::filesystem::path& path);

/// The columns that harmless text takes.
[[nodiscard]] std::size_t display_width(std::string_view text);

/// "0.42 s", "3m 05s", "2h 07m"
[[nodiscard]] std::string format_seconds(double seconds);

/// Lines of harmless cells in columns, indented by two. `alignment` has an 'l' or 'r' per column.
[[nodiscard]] std::string format_table(const std::vector<std::vector<std::string>>& rows,
                                       std::string_view alignment);

}  // namespace gpurun
