#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace gpurun {

struct Character {
  char32_t code = 0;
  std::size_t size = 0;  ///< In bytes; 0 if they are not valid UTF-8.
};

/// `text` is not empty.
[[nodiscard]] Character first_character(std::string_view text);
void append_utf8(char32_t code_point, std::string& text);
/// The offset of the first byte that is NUL or not valid UTF-8, or `npos`.
[[nodiscard]] std::size_t find_non_text(std::string_view bytes);

/// With its accents composed, and with the plain space, apostrophe and hyphen for those that word
/// processors put in, and plain letters for full-width ones. Bytes that are not UTF-8 are left as
/// they are.
[[nodiscard]] std::string normalized(std::string_view text);
/// That, without its case. It does not depend on the locale.
[[nodiscard]] std::string folded(std::string_view text);

/// With capitals throughout, or only at the start of each word.
[[nodiscard]] std::string capitals(std::string_view text, bool initials);

/// Whether it is a letter, a digit or an accent.
[[nodiscard]] bool is_alphanumeric(char32_t code_point);
/// Whether it is a space or a control character.
[[nodiscard]] bool is_blank(char32_t code_point);

}  // namespace gpurun
