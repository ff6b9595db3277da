#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// How paths, times and tables are laid out on the screen.
namespace gpurun {

/// Relative, if it starts with the current folder.
[[nodiscard]] std::filesystem::path shown(const std::filesystem::path& path);

/// "0.42 s", "3m 05s", "2h 07m"
[[nodiscard]] std::string format_seconds(double seconds);

/// Lines of escaped cells in columns, indented by two. `alignment` has an 'l' or 'r' per column.
[[nodiscard]] std::string format_table(const std::vector<std::vector<std::string>>& rows,
                                       std::string_view alignment);

/// "[###---] text", in fewer than `columns` columns, since a line that wraps cannot be redrawn. The
/// bar takes about one in `parts` of them.
[[nodiscard]] std::string format_bar(double done, std::string_view text, std::size_t columns,
                                     std::size_t parts = 5);

}  // namespace gpurun
