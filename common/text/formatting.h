#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// How paths, times and tables are laid out on the screen.
namespace gpurun {

/// Relative, if it starts with the current folder.
[[nodiscard]] std::filesystem::path display_path(const std::filesystem::path& path);

/// "0.42 s", "3m 05s", "2h 07m"
[[nodiscard]] std::string format_seconds(double seconds);

/// Lines of escaped cells in columns, indented by two. `alignment` has an 'l' or 'r' per column.
[[nodiscard]] std::string format_table(const std::vector<std::vector<std::string>>& rows,
                                       std::string_view alignment);

/// "[###---] text", in fewer than `columns` columns, since a line that wraps cannot be redrawn. The
/// bar takes about one in `parts` of them.
[[nodiscard]] std::string format_bar(double done, std::string_view text, std::size_t columns,
                                     std::size_t parts = 5);

// Lists and causes within a sentence.

/// What `text_of` gives for each item, with `separator` between them.
template <typename Items, typename TextOf = std::identity>
[[nodiscard]] std::string joined(const Items& items, std::string_view separator,
                                 TextOf text_of = {}) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text.append(before).append(std::invoke(text_of, item));
    before = separator;
  }
  return text;
}

/// "a, b and c"
[[nodiscard]] std::string and_list(const std::vector<std::string>& items,
                                   const char* last = " and ");

/// "n1, n2, n3 and 61 more"
[[nodiscard]] std::string list_names(const std::vector<std::string>& names, std::size_t most = 8);

/// A cause without the end of a log that it quotes.
[[nodiscard]] std::string first_line(const std::string& cause);

}  // namespace gpurun
