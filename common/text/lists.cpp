#include "common/text/lists.h"

#include <algorithm>
#include <span>

namespace gpurun {

std::string and_list(const std::vector<std::string>& items, const char* last) {
  std::string text;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += i + 1 == items.size() ? last : ", ";
    text += items[i];
  }
  return text;
}

std::string list_names(const std::vector<std::string>& names, std::size_t most) {
  const std::string first = joined(std::span(names).first(std::min(names.size(), most)), ", ");
  return names.size() > most ? first + " and " + std::to_string(names.size() - most) + " more"
                             : first;
}

std::string first_line(const std::string& cause) { return cause.substr(0, cause.find('\n')); }

}  // namespace gpurun
