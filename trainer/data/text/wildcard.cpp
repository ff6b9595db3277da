#include "trainer/data/text/wildcard.h"

#include <fnmatch.h>

namespace gpurun {

bool matches_wildcard(std::string_view pattern, const std::string& name) {
  std::string escaped;
  for (const char c : pattern) {
    if (c == '?' || c == '[' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return ::fnmatch(escaped.c_str(), name.c_str(), 0) == 0;
}

}  // namespace gpurun
