#pragma once

#include <string>
#include <string_view>

namespace gpurun {

/// What names and labels are compared by: the text without its case, with its accents composed,
/// and with the plain space, apostrophe and hyphen for those that word processors put in.
[[nodiscard]] std::string folded(std::string_view text);

}  // namespace gpurun
