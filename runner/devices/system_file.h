#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Reading the kernel's small text files under /proc and /sys.
namespace gpurun {

/// Empty if the file is absent or unreadable, as any of them may be.
[[nodiscard]] std::string read_file_or_empty(const std::filesystem::path& path);

/// The non-empty pieces between separators.
[[nodiscard]] std::vector<std::string_view> split(std::string_view text, char separator);

/// The whole number at the start of `text`, after any blanks.
[[nodiscard]] std::optional<std::int64_t> leading_number(std::string_view text);

/// The number on the line whose first word is `key`.
[[nodiscard]] std::optional<std::int64_t> number_after(std::string_view text, std::string_view key);

}  // namespace gpurun
