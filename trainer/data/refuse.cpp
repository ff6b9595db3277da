#include "trainer/data/refuse.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/core/error.h"
#include "common/text/formatting.h"
#include "common/text/utf8.h"

namespace gpurun {

void refuse_data(std::string where, std::string cause, std::string remedy) {
  throw Error({.fault = Fault::invalid_data,
               .where = std::move(where),
               .cause = std::move(cause),
               .remedy = std::move(remedy)});
}

void refuse_key(std::string where, std::string cause, std::string remedy) {
  throw Error({.fault = Fault::invalid_job,
               .where = std::move(where),
               .cause = std::move(cause),
               .remedy = std::move(remedy)});
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  std::string shown = "'";
  while (!text.empty() && shown.size() <= kLongest) {
    const std::size_t size = first_character(text).size;
    const auto byte = static_cast<unsigned char>(text.front());
    if (size == 0 || byte < 0x20 || byte == 0x7f) {
      shown += fmt::format("\\x{:02x}", byte);
    } else {
      shown += text.substr(0, size);
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return shown + (text.empty() ? "'" : "...'");
}

std::string excerpts(const std::vector<std::string>& texts) {
  constexpr std::size_t kShown = 12;
  std::vector<std::string> quoted(texts.size());
  for (std::size_t i = 0; i < std::min(texts.size(), kShown); ++i) quoted[i] = excerpt(texts[i]);
  return list_names(quoted, kShown);
}

}  // namespace gpurun
