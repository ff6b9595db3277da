#include "trainer/data/first_few.h"

#include <fmt/core.h>

#include <algorithm>

namespace gpurun {

std::string first_few(const std::vector<std::string>& entries, std::size_t most) {
  const std::size_t shown = std::min(entries.size(), most);
  std::string list;
  for (std::size_t i = 0; i < shown; ++i) list += (i == 0 ? "" : ", ") + entries[i];
  if (shown < entries.size()) list += fmt::format(" and {} more", entries.size() - shown);
  return list;
}

}  // namespace gpurun
