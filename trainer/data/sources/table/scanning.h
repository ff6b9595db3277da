#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace gpurun {

[[nodiscard]] constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// Any byte beyond ASCII counts.
[[nodiscard]] constexpr bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || static_cast<unsigned char>(c) >= 0x80;
}

template <typename Predicate>
std::string_view take_while(std::string_view& text, Predicate holds) {
  std::size_t count = 0;
  while (count < text.size() && holds(text[count])) ++count;
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(count);
  return taken;
}

inline std::string_view take_digits(std::string_view& text) {
  return take_while(text, [](char c) { return is_digit(c); });
}

inline bool take(std::string_view& text, char character) {
  const bool found = text.starts_with(character);
  if (found) text.remove_prefix(1);
  return found;
}

inline bool take(std::string_view& text, std::string_view mark) {
  const bool found = !text.empty() && text.front() == mark.front() && text.starts_with(mark);
  if (found) text.remove_prefix(mark.size());
  return found;
}

inline std::string_view take_any(std::string_view& text, std::span<const std::string_view> marks) {
  for (const std::string_view mark : marks) {
    if (take(text, mark)) return mark;
  }
  return {};
}

}  // namespace gpurun
