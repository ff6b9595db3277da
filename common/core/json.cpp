#include "common/core/json.h"

namespace gpurun {

bool json_is_bounded(std::string_view text, std::int64_t most_values) {
  std::int64_t level = 0;
  std::int64_t values = 1;
  bool quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char mark = text[at];
    if (mark == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (mark == '\\') ++at;
    } else if (mark == ']' || mark == '}') {
      --level;
    } else if (mark == '[' || mark == '{' || mark == ',') {
      if (mark != ',') ++level;
      if (++values > most_values || level > kMostJsonLevels) return false;
    }
  }
  return true;
}

}  // namespace gpurun
