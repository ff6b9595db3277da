#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// A user's text as a terminal can show it.
namespace gpurun {

/// `text` with whatever could steer a terminal written out as an escape: control characters, marks
/// that reverse the direction of writing, and bytes that are not UTF-8.
[[nodiscard]] std::string escape(std::string_view text);
/// The same, but line ends stay.
[[nodiscard]] std::string escape_lines(std::string_view text);

/// The columns that escaped text takes.
[[nodiscard]] std::size_t display_width(std::string_view text);

/// The text as one word of a shell's command, quoted if it needs to be.
[[nodiscard]] std::string shell_quote(std::string_view text);

}  // namespace gpurun
