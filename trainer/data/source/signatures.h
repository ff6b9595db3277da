#pragma once

#include <string>
#include <string_view>

namespace gpurun {

/// Whether a file that starts with these bytes is an NPY or IDX array.
[[nodiscard]] bool starts_as_array(std::string_view start);

/// Refuses a file whose first bytes show a well-known format that gpurun does not read.
void refuse_foreign_format(std::string_view start, const std::string& name);

}  // namespace gpurun
