#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "common/core/units.h"

namespace gpurun {

/// Throws the error for data that cannot be used.
[[noreturn]] void refuse_data(std::string where, std::string cause, std::string remedy);
/// Throws the error for a key of the job that does not fit the data.
[[noreturn]] void refuse_key(std::string where, std::string cause, std::string remedy);

/// A piece of the user's data for a message: in quotes, short, and on one line.
[[nodiscard]] std::string excerpt(std::string_view text);
/// "'a', 'b' and 12 more"
[[nodiscard]] std::string excerpts(const std::vector<std::string>& texts);

}  // namespace gpurun
