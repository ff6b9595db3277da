#include "common/text/escape.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <clocale>
#include <cwchar>

#include "common/text/utf8.h"

namespace gpurun {
namespace {

bool steers(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escape(std::string_view text, bool keep_lines) {
  std::string safe;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (bytes != 0 && (!steers(code) || (code == '\n' && keep_lines))) {
      safe += text.substr(0, bytes);
    } else if (bytes > 1) {
      safe += fmt::format("\\u{:04x}", static_cast<unsigned>(code));
    } else if (code == '\n' || code == '\t') {
      safe += code == '\n' ? "\\n" : "\\t";
    } else {
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return safe;
}

std::size_t columns_of(char32_t code) {
  if (code < 0x80) return 1;
  // The user's own locale is left alone, since it would change how numbers are read.
  static const auto utf8 = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (utf8 == nullptr) return 1;
  const auto before = ::uselocale(utf8);
  const int columns = ::wcwidth(static_cast<wchar_t>(code));
  ::uselocale(before);
  return columns < 0 ? 1 : static_cast<std::size_t>(columns);
}

}  // namespace

std::string escape(std::string_view text) { return escape(text, false); }

std::string escape_lines(std::string_view text) { return escape(text, true); }

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    width += columns_of(code);
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return width;
}

std::string shell_quote(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("_-./=:,+").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

}  // namespace gpurun
