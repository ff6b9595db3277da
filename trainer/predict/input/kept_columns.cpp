#include "trainer/predict/input/kept_columns.h"

#include <fmt/core.h>

#include <algorithm>

#include "common/schema/suggest.h"
#include "common/text/utf8.h"
#include "trainer/data/refuse.h"
#include "trainer/data/table/cells/cells.h"
#include "trainer/data/text/wildcard.h"

namespace gpurun {

std::vector<std::size_t> columns_to_keep(const std::vector<std::string>& wanted,
                                         const std::vector<std::string>& names,
                                         const std::string& where) {
  std::vector<std::size_t> kept;
  const auto keep = [&](const std::string& entry) {
    const bool exact = std::ranges::count(names, entry) > 0;
    bool found = false;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (exact ? names[i] != entry : !matches_wildcard(folded(entry), folded(names[i]))) continue;
      found = true;
      if (std::ranges::count(kept, i) == 0) kept.push_back(i);
    }
    return found;
  };
  for (std::string_view list : wanted) {
    if (keep(std::string(list))) continue;  // A name may hold commas itself.
    for (bool more = true; more;) {
      const std::size_t comma = list.find(',');
      const std::string entry(trim(list.substr(0, comma)));
      more = comma != std::string_view::npos;
      list.remove_prefix(comma + 1);
      if (keep(entry)) continue;
      const std::string near = schema::nearest_name(entry, names);
      std::string remedy = names.empty() ? "leave --keep out: this input has no columns"
                                         : "its columns are " + excerpts(names);
      if (!near.empty()) remedy = fmt::format("did you mean {}?", excerpt(near));
      refuse_key(where, fmt::format("--keep names {}, which is no column here", excerpt(entry)),
                 remedy);
    }
  }
  return kept;
}

}  // namespace gpurun
