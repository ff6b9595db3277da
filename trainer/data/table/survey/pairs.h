#pragma once

#include <cstddef>
#include <span>

namespace gpurun {

/// Two doubles that are computed with at once, and each exactly as it would be alone.
using Pair [[gnu::vector_size(2 * sizeof(double))]] = double;

/// The value at `index` and the next; or, at the end, that value twice.
[[nodiscard]] inline Pair pair_at(std::span<const double> values, std::size_t index) {
  return Pair{values[index], values[index + 1 < values.size() ? index + 1 : index]};
}

/// All ones in a lane that is not NaN.
[[nodiscard]] inline auto is_filled(Pair pair) {
  return pair == pair;  // NOLINT(misc-redundant-expression)
}

}  // namespace gpurun
