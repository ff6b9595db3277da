#include "runner/job/job_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "common/core/files.h"
#include "common/core/units.h"
#include "common/text/text_decoder.h"
#include "common/text/utf8.h"

namespace gpurun {
namespace {

constexpr const char* kJobIsText =
    "a job file is YAML text, such as `data: {train: houses.csv, target: price}`";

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
    throw Error({Fault::invalid_job, path.string(),
                 fmt::format("this is too large for a job file, which has at most {}",
                             format_bytes(kMostJobFileBytes)),
                 kJobIsText});
  }
  std::string bytes(file.text());
  std::string decoded;
  TextDecoder(bytes, "").decode(bytes, decoded, true);
  std::string_view rest = decoded;
  if (const std::size_t at = find_non_text(rest); at != std::string_view::npos) {
    throw Error(
        {Fault::invalid_job,
         fmt::format("{}:{}", path.string(), std::ranges::count(rest.substr(0, at), '\n') + 1),
         "this is not text in UTF-8", fmt::format("save the file as UTF-8; {}", kJobIsText)});
  }
  if (rest.starts_with(kByteOrderMark)) rest.remove_prefix(kByteOrderMark.size());
  std::string text;
  for (; !rest.empty(); rest.remove_prefix(1)) {
    if (!rest.starts_with("\r\n")) text += rest.front() == '\r' ? '\n' : rest.front();
  }
  return text.starts_with('{') ? join_surrogates(text) : text;
}

}  // namespace gpurun
