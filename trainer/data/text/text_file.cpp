#include "trainer/data/text/text_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "common/core/units.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/source/text_stream.h"

namespace gpurun {

std::string read_text_file(const std::filesystem::path& path, const std::string& encoding) {
  constexpr std::size_t kMostBytes = 64U << 20U;
  constexpr const char* kSpace = " \t\r\n";
  TextStream stream(path, encoding);
  std::string text;
  std::array<char, 1U << 14U> buffer{};
  while (const std::size_t count = stream.read(buffer)) {
    text.append(buffer.data(), count);
    if (text.size() > kMostBytes) {
      refuse_data(path, fmt::format("the text is longer than {}", format_bytes(kMostBytes)),
                  "put one example in each file");
    }
  }
  if (const std::size_t at = find_non_text(text); at != std::string::npos) {
    const auto line = std::ranges::count(text.substr(0, at), '\n') + 1;
    stream.require_text(text, fmt::format("{}:{}", name_of_input(path), line));
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  text.erase(text.find_last_not_of(kSpace) + 1);
  return text.erase(0, text.find_first_not_of(kSpace));
}

}  // namespace gpurun
