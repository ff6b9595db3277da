#include "trainer/data/text/folding.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>

#include "trainer/core/owned.h"
#include "trainer/data/text/utf8.h"

namespace gpurun {
namespace {

utf8proc_int32_t plain_form(utf8proc_int32_t code, void* /*unused*/) {
  if (code == 0xa0 || code == 0x202f) return ' ';
  if (code == 0x2018 || code == 0x2019) return '\'';
  return code >= 0x2010 && code <= 0x2014 ? '-' : code;
}

}  // namespace

std::string folded(std::string_view text) {
  if (std::ranges::all_of(text, [](char c) { return static_cast<unsigned char>(c) < 0x80; })) {
    return lower_case(text);
  }
  utf8proc_uint8_t* mapped = nullptr;
  const utf8proc_ssize_t size = utf8proc_map_custom(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &mapped,
      static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_CASEFOLD), plain_form, nullptr);
  const Owned<utf8proc_uint8_t*, std::free> owner(mapped);
  if (size < 0) return lower_case(text);
  return {reinterpret_cast<const char*>(mapped), static_cast<std::size_t>(size)};
}

}  // namespace gpurun
