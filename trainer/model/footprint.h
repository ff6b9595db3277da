#pragma once

#include <algorithm>
#include <cstdint>

#include "trainer/model/blueprint.h"

namespace gpurun {

/// What a worker's memory need depends on, besides the model.
struct WorkerLoad {
  std::int64_t share = 0;        ///< Its rows of a full batch.
  std::int64_t micro_batch = 0;  ///< The most rows that it holds at once; at least 1.
  int threads = 1;
};

/// The rows that the worker's arena is laid out for. One without a share still scores rows.
[[nodiscard]] inline std::int64_t capacity_of(const WorkerLoad& load) {
  return std::max<std::int64_t>(std::min(load.share, load.micro_batch), 1);
}

/// The bytes that the worker will allocate on its device. The memory-mapped store is not among
/// them: it is shared, and the system can drop its pages.
[[nodiscard]] std::int64_t planned_bytes(const Blueprint& blueprint, const WorkerLoad& load);

/// The largest micro-batch, at most `load.micro_batch`, that needs at most `limit` bytes; or 0 if
/// not even one row fits.
[[nodiscard]] std::int64_t fit_micro_batch(const Blueprint& blueprint, WorkerLoad load,
                                           std::int64_t limit);

}  // namespace gpurun
