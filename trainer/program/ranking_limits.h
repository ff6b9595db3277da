#pragma once

#include <cstdint>

namespace gpurun {

/// Up to so many classes, a validation brings all outputs to the host, where AUC needs them.
inline constexpr std::int64_t kMostRankedClasses = 1024;
inline constexpr std::int64_t kMostRankedValues = std::int64_t{1} << 26;

/// Whether the host keeps every probability of these rows, to rank them.
[[nodiscard]] constexpr bool can_rank(std::int64_t rows, std::int64_t classes) {
  return classes <= kMostRankedClasses && rows * classes <= kMostRankedValues;
}

}  // namespace gpurun
