#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// How the cells of a multi-label target are read.
namespace gpurun {

/// 1, yes, y, true or t, or their opposites, in any case. Nothing for another cell.
[[nodiscard]] std::optional<bool> parse_yes_or_no(std::string_view cell);
[[noreturn]] void refuse_yes_or_no(std::string where, std::string_view column,
                                   std::string_view cell);

/// Whether the cell is a list as Python or JSON writes one, which needs no separator.
[[nodiscard]] bool is_bracketed(std::string_view cell);
/// The labels that a cell lists, trimmed, and without empty ones.
[[nodiscard]] std::vector<std::string> split_labels(std::string_view cell, char separator);

}  // namespace gpurun
