#include "trainer/data/tokenizers/subword/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/core/error.h"
#include "common/text/utf8.h"
#include "trainer/data/tokenizers/subword/code_ranges.h"

namespace gpurun::subword {
namespace {

using Code = utf8proc_int32_t;

bool in_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(static_cast<Code>(code));
  return category >= first && category <= last;
}

bool is_too_new(char32_t code) { return is_among(code, kPlainInUnicode9); }

bool in_old_categories(char32_t code, utf8proc_category_t first, utf8proc_category_t last) {
  return in_categories(code, first, last) && !is_too_new(code);
}

bool is_ascii_byte(char byte) { return (byte & 0x80) == 0; }

/// How many bytes could be the start of a character, given that they are not a whole one.
std::size_t broken_size(std::string_view bytes) {
  std::size_t size = 1;
  for (; size < std::min<std::size_t>(bytes.size(), 3); ++size) {
    if (first_character(std::string(bytes.substr(0, size + 1)) + "\x80\x80").size <= size) break;
  }
  return size;
}

int combining_class(Code code) {
  const int found = utf8proc_get_property(code)->combining_class;
  return found == 0 || is_too_new(code) ? 0 : found;
}

void decompose(std::string_view text, bool compatible, std::vector<Code>& codes) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatible ? UTF8PROC_COMPAT : 0));
  for (std::size_t at = 0; at < text.size();) {
    const auto code = static_cast<Code>(next_code(text, at));
    std::array<Code, 32> parts;
    const auto size = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
    ensure(size >= 0 && size <= std::ssize(parts), "a character has a short decomposition");
    if (parts[0] == code || is_too_new(code)) {
      codes.push_back(code);
    } else {
      codes.insert(codes.end(), parts.begin(), parts.begin() + size);
    }
  }
  // utf8proc's own ordering takes quadratic time on a long run of accents.
  for (auto start = codes.begin(); start != codes.end();) {
    const auto end = std::find_if(start, codes.end(), [](Code c) { return !combining_class(c); });
    if (end - start > 1) {
      std::stable_sort(start, end,
                       [](Code a, Code b) { return combining_class(a) < combining_class(b); });
    }
    start = end == start ? end + 1 : end;
  }
}

void append_composed(std::vector<Code>& codes, std::string& text) {
  // Some versions of utf8proc drop the old Korean vowel U+11A7 after a syllable.
  const auto joins_nothing = [](Code code) { return code == 0x11a7 || is_too_new(code); };
  constexpr auto kOptions = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  for (auto start = codes.begin(); start != codes.end();) {
    const auto end = std::find_if(start + 1, codes.end(), joins_nothing);
    const auto size = utf8proc_normalize_utf32(&*start, end - start, kOptions);
    for (auto code = start; code < start + size; ++code) append_utf8(*code, text);
    start = end;
  }
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t size = is_ascii_byte(bytes[at]) ? 1 : first_character(bytes.substr(at)).size;
    if (size == 0) return false;
    at += size;
  }
  return true;
}

std::string repaired(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::size_t size = first_character(bytes).size;
    text += size > 0 ? bytes.substr(0, size) : kReplacementCharacter;
    bytes.remove_prefix(size > 0 ? size : broken_size(bytes));
  }
  return text;
}

bool is_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || in_categories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_punctuation(char32_t code) {
  if (code == 0x166d || code == 0x111c9) return true;  // Unicode has moved them since.
  if (code >= 0x80) return in_old_categories(code, UTF8PROC_CATEGORY_PC, UTF8PROC_CATEGORY_PO);
  const char32_t lower = code | 0x20;
  return code > ' ' && code < 0x7f && (lower < 'a' || lower > 'z') && !is_numeric(code);
}

bool is_numeric(char32_t code) {
  if (code < 0x80) return code >= '0' && code <= '9';
  return in_categories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_control(char32_t code) {
  if (code < 0x80) return code < ' ' || code == 0x7f;
  return in_old_categories(code, UTF8PROC_CATEGORY_CC, UTF8PROC_CATEGORY_CO);
}

bool is_mark(char32_t code) {
  if (code == 0x1cf2 || code == 0x1cf3) return true;  // Unicode has moved them since.
  return code >= 0x80 && code != 0x111c9 &&
         in_old_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_ME);
}

bool is_nonspacing_mark(char32_t code) {
  if (code == 0x1734 || code == 0x1171e) return true;  // Unicode has moved them since.
  return code >= 0x80 && in_old_categories(code, UTF8PROC_CATEGORY_MN, UTF8PROC_CATEGORY_MN) &&
         !is_among(code, kSpacingInUnicode8);
}

std::size_t skip_spaces(std::string_view text, std::size_t at) {
  for (std::size_t next = at; next < text.size() && is_space(next_code(text, next));) at = next;
  return at;
}

std::string_view without_last_spaces(std::string_view text) {
  while (!text.empty()) {
    const std::size_t start = previous_start(text, text.size());
    if (skip_spaces(text, start) == start) break;
    text = text.substr(0, start);
  }
  return text;
}

std::size_t grapheme_end(std::string_view text, std::size_t at) {
  Code state = 0;
  auto last = static_cast<Code>(next_code(text, at));
  for (std::size_t next = at; next < text.size(); at = next) {
    const auto code = static_cast<Code>(next_code(text, next));
    const bool plain = last < 0x80 && code < 0x80 && last != '\r';
    if (plain || utf8proc_grapheme_break_stateful(last, code, &state)) break;
    last = code;
  }
  return at;
}

std::string lowercased(std::string_view text) {
  std::string lower;
  lower.reserve(text.size());
  for (std::size_t at = 0; at < text.size();) {
    const char32_t code = next_code(text, at);
    if (code < 0x80) {
      lower += static_cast<char>(code >= 'A' && code <= 'Z' ? code | 0x20 : code);
      continue;
    }
    append_utf8(utf8proc_tolower(static_cast<Code>(code)), lower);
    if (code == 0x130) append_utf8(0x307, lower);  // The Turkish capital I keeps its dot.
  }
  return lower;
}

std::string in_normal_form(std::string_view text, NormalForm form) {
  std::string result;
  std::vector<Code> codes;
  // ASCII stays as it is, but for a letter that an accent follows.
  for (const auto* at = text.begin();;) {
    const auto* start = std::find_if_not(at, text.end(), is_ascii_byte);
    if (start == text.end()) return result.append(at, start);
    const auto* end = std::find_if(start, text.end(), is_ascii_byte);
    if (start != at) --start;
    result.append(at, start);
    codes.clear();
    decompose({start, end}, form.compatible, codes);
    if (form.composed) {
      append_composed(codes, result);
    } else {
      for (const Code code : codes) append_utf8(code, result);
    }
    at = end;
  }
}

}  // namespace gpurun::subword
