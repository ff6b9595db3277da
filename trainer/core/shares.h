#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gpurun {

/// Divides `rows` among workers in proportion to their positive `speeds`. A share may be empty.
[[nodiscard]] std::vector<std::int64_t> divide_batch(std::int64_t rows,
                                                     std::span<const double> speeds);

}  // namespace gpurun
