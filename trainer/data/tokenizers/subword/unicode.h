#pragma once

#include <bit>
#include <string>
#include <string_view>

// Characters as `tokenizers` classes and changes them. A text is valid UTF-8 unless it says so.
namespace gpurun::subword {

inline constexpr std::string_view kReplacementCharacter = "\xef\xbf\xbd";

[[nodiscard]] inline bool is_continuation(char byte) { return (byte & 0xc0) == 0x80; }

/// The character at `at`, which moves past it.
inline char32_t next_code(std::string_view text, std::size_t& at) {
  const auto lead = static_cast<unsigned char>(text[at++]);
  if (lead < 0x80) return lead;
  const int size = std::countl_one(lead);
  char32_t code = lead & (0x7f >> size);
  for (int i = 1; i < size; ++i) code = code << 6 | (text[at++] & 0x3f);
  return code;
}

/// Where the character starts that ends at `end`.
[[nodiscard]] inline std::size_t previous_start(std::string_view text, std::size_t end) {
  while (is_continuation(text[--end])) {
  }
  return end;
}

[[nodiscard]] bool is_utf8(std::string_view bytes);
/// With U+FFFD for each broken sequence.
[[nodiscard]] std::string repaired(std::string_view bytes);

[[nodiscard]] bool is_space(char32_t code);
/// ASCII's symbols count.
[[nodiscard]] bool is_punctuation(char32_t code);
[[nodiscard]] bool is_numeric(char32_t code);
/// Formatting and private characters count.
[[nodiscard]] bool is_control(char32_t code);
[[nodiscard]] bool is_mark(char32_t code);
[[nodiscard]] bool is_nonspacing_mark(char32_t code);

/// Where the spaces end that start at `at`.
[[nodiscard]] std::size_t skip_spaces(std::string_view text, std::size_t at);
[[nodiscard]] std::string_view without_last_spaces(std::string_view text);
/// Where the character that starts at `at` ends, with all that a reader takes as part of it.
[[nodiscard]] std::size_t grapheme_end(std::string_view text, std::size_t at);

[[nodiscard]] std::string lowercased(std::string_view text);

struct NormalForm {
  bool compatible = false;  ///< The K of NFKC and NFKD.
  bool composed = false;
};
[[nodiscard]] std::string in_normal_form(std::string_view text, NormalForm form);

}  // namespace gpurun::subword
