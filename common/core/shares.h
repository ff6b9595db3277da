#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace gpurun {

/// Divides `rows` among workers in proportion to their positive `speeds`. A share may be empty.
[[nodiscard]] std::vector<std::int64_t> divide_batch(std::int64_t rows,
                                                     std::span<const double> speeds);

/// Cuts a share into as few micro-batches as have at most `most` rows each, the larger first. They
/// differ by at most one row, since batch norm is thrown by a small remainder. No rows give one
/// empty micro-batch.
[[nodiscard]] std::vector<std::int64_t> divide_share(std::int64_t rows, std::int64_t most);

}  // namespace gpurun
