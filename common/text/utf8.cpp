#include "common/text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "common/core/owned.h"

namespace gpurun {
namespace {

bool is_ascii(char c) { return static_cast<unsigned char>(c) < 0x80; }

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

utf8proc_int32_t plain_form(utf8proc_int32_t code, void* /*unused*/) {
  if (code >= 0xff01 && code <= 0xff5e) return code - 0xfee0;  // Full-width forms
  if (code == 0x3000 || code == 0xa0 || code == 0x202f) return ' ';
  if (code == 0x2018 || code == 0x2019) return '\'';
  return code >= 0x2010 && code <= 0x2014 ? '-' : code;
}

std::string mapped(std::string_view text, int options) {
  utf8proc_uint8_t* result = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map_custom(bytes_of(text), std::ssize(text), &result,
                          static_cast<utf8proc_option_t>(options), plain_form, nullptr);
  const Owned<utf8proc_uint8_t*, std::free> owner(result);
  if (size < 0) return std::string(text);
  return {reinterpret_cast<const char*>(result), static_cast<std::size_t>(size)};
}

utf8proc_category_t category_of(char32_t code_point) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code_point));
}

}  // namespace

Character first_character(std::string_view text) {
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t size = utf8proc_iterate(bytes_of(text), std::ssize(text), &code);
  if (size < 0) return {};
  return {static_cast<char32_t>(code), static_cast<std::size_t>(size)};
}

void append_utf8(char32_t code_point, std::string& text) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code_point), bytes.data());
  text.append(bytes.begin(), bytes.begin() + size);
}

std::size_t find_non_text(std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size();) {
    const std::size_t size = is_ascii(bytes[at]) ? 1 : first_character(bytes.substr(at)).size;
    if (size == 0 || bytes[at] == '\0') return at;
    at += size;
  }
  return std::string_view::npos;
}

std::string normalized(std::string_view text) {
  return std::ranges::all_of(text, is_ascii) ? std::string(text) : mapped(text, UTF8PROC_COMPOSE);
}

std::string folded(std::string_view text) {
  if (!std::ranges::all_of(text, is_ascii))
    return mapped(text, UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD);
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::string capitals(std::string_view text, bool initials) {
  std::string result;
  for (bool starts = true; !text.empty();) {
    const auto [code, size] = first_character(text);
    const auto upper = utf8proc_toupper(static_cast<utf8proc_int32_t>(code));
    append_utf8(starts ? static_cast<char32_t>(upper) : code, result);
    starts = !initials || code == ' ' || code == '-';
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return result;
}

bool is_alphanumeric(char32_t code_point) {
  const utf8proc_category_t category = category_of(code_point);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NO;
}

bool is_blank(char32_t code_point) {
  const utf8proc_category_t category = category_of(code_point);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_CF;
}

}  // namespace gpurun
