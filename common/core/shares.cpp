#include "common/core/shares.h"

#include <numeric>

#include "common/core/error.h"

namespace gpurun {

std::vector<std::int64_t> divide_batch(std::int64_t rows, std::span<const double> speeds) {
  const double total = std::accumulate(speeds.begin(), speeds.end(), 0.0);
  ensure(total > 0, "a batch has a worker");
  std::vector<std::int64_t> shares;
  for (const double speed : speeds) {
    shares.push_back(static_cast<std::int64_t>(static_cast<double>(rows) * speed / total));
  }
  // Each row left over goes to the worker that would finish soonest with it. So no share shrinks
  // as the batch grows, and a short last batch fits wherever a full one does.
  for (auto given = std::accumulate(shares.begin(), shares.end(), std::int64_t{0}); given < rows;
       ++given) {
    const auto finish = [&](std::size_t i) {
      return static_cast<double>(shares[i] + 1) / speeds[i];
    };
    std::size_t soonest = 0;
    for (std::size_t i = 1; i < shares.size(); ++i) {
      if (finish(i) < finish(soonest)) soonest = i;
    }
    ++shares[soonest];
  }
  return shares;
}

std::vector<std::int64_t> divide_share(std::int64_t rows, std::int64_t most) {
  const std::int64_t count = rows > 0 ? (rows + most - 1) / most : 1;
  std::vector<std::int64_t> parts(static_cast<std::size_t>(count), rows / count);
  for (std::size_t i = 0; i < static_cast<std::size_t>(rows % count); ++i) ++parts[i];
  return parts;
}

}  // namespace gpurun
