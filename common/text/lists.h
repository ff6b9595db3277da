#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

// Lists and causes within a sentence.
namespace gpurun {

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
