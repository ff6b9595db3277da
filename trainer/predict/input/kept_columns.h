#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gpurun {

/// The places in `names` of what `--keep` lists, where `*` matches. `where` names the input.
[[nodiscard]] std::vector<std::size_t> columns_to_keep(const std::vector<std::string>& wanted,
                                                       const std::vector<std::string>& names,
                                                       const std::string& where);

}  // namespace gpurun
