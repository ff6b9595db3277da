#include "runner/job/job_text.h"

#include <fmt/core.h>
#include <iconv.h>

#include <charconv>
#include <cstdint>
#include <optional>

#include "trainer/core/files.h"
#include "trainer/core/owned.h"
#include "trainer/core/units.h"

namespace gpurun {
namespace {

constexpr const char* kJobIsText =
    "a job file is YAML text, such as `data: {train: houses.csv, target: price}`";

/// Empty if `bytes` are not in `encoding`.
std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  iconv_t opened = ::iconv_open("UTF-8", encoding);
  if (reinterpret_cast<std::intptr_t>(opened) == -1) return std::nullopt;
  const Owned<iconv_t, ::iconv_close> converter(opened);
  std::string text(bytes.size() * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  std::size_t in_left = bytes.size();
  std::size_t out_left = text.size();
  ::iconv(converter.get(), &in, &in_left, &out, &out_left);
  if (in_left > 0) return std::nullopt;
  text.resize(text.size() - out_left);
  return text;
}

std::optional<std::string> decode(const std::string& bytes) {
  // Without a byte-order mark, UTF-16 shows by the zero half of its first character.
  const bool wide = bytes.size() >= 2;
  if (bytes.starts_with("\xFF\xFE") || (wide && bytes[1] == 0)) return to_utf8(bytes, "UTF-16LE");
  if (bytes.starts_with("\xFE\xFF") || (wide && bytes[0] == 0)) return to_utf8(bytes, "UTF-16BE");
  if (auto text = to_utf8(bytes, "UTF-8")) return text;
  return to_utf8(bytes, "WINDOWS-1252");
}

/// The code of the escape `\uXXXX` at the start of `text`; 0 if there is none.
unsigned escaped_code(std::string_view text) {
  unsigned code = 0;
  if (text.size() >= 6 && text.starts_with("\\u")) {
    std::from_chars(text.data() + 2, text.data() + 6, code, 16);
  }
  return code;
}

/// JSON writes a character beyond U+FFFF as two escapes, and YAML as one.
std::string join_surrogates(std::string_view json) {
  std::string text;
  while (!json.empty()) {
    const unsigned high = escaped_code(json) - 0xD800U;
    const unsigned low = high < 0x400U ? escaped_code(json.substr(6)) - 0xDC00U : 0x400U;
    const std::size_t step = low < 0x400U ? 12 : json.starts_with("\\\\") ? 2 : 1;
    if (low < 0x400U) {
      text += fmt::format("\\U{:08x}", 0x10000U + (high << 10U) + low);
    } else {
      text += json.substr(0, step);
    }
    json.remove_prefix(step);
  }
  return text;
}

}  // namespace

std::string read_job_text(const std::filesystem::path& path) {
  const MappedFile file(path, Fault::invalid_job);
  if (file.text().size() > kMostJobFileBytes) {
    throw Error(Diagnosis{Fault::invalid_job, path.string(),
                          fmt::format("this is too large for a job file, which has at most {}",
                                      format_bytes(kMostJobFileBytes)),
                          kJobIsText});
  }
  const std::optional<std::string> decoded = decode(std::string(file.text()));
  if (!decoded) {
    throw Error(Diagnosis{Fault::invalid_job, path.string(), "this is not text", kJobIsText});
  }
  std::string_view rest = *decoded;
  if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
  std::string text;
  for (; !rest.empty(); rest.remove_prefix(1)) {
    if (!rest.starts_with("\r\n")) text += rest.front() == '\r' ? '\n' : rest.front();
  }
  return text.starts_with('{') ? join_surrogates(text) : text;
}

}  // namespace gpurun
