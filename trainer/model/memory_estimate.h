#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "common/core/memory_savings.h"
#include "trainer/model/training_setup.h"

namespace gpurun {

/// What a worker keeps on a GPU beside the arena.
struct GpuMemory {
  std::int64_t workspace_bytes = 0;
  bool resident = false;  ///< The whole store, rather than a few batches of it.
  bool bf16 = false;      ///< As in `CompileOptions`.

  bool operator==(const GpuMemory&) const = default;
};

/// What a worker's memory need depends on, besides the model.
struct WorkerLoad {
  std::int64_t share = 0;        ///< Its rows of a full batch.
  std::int64_t micro_batch = 0;  ///< The most rows that it holds at once; at least 1.
  int threads = 1;
  std::optional<GpuMemory> gpu;  ///< Absent on the CPU.
  MemorySavings savings;
  std::int64_t workers = 1;  ///< Of the whole run.

  bool operator==(const WorkerLoad&) const = default;
};

/// The rows that the worker's arena is laid out for. One without a share still scores rows.
[[nodiscard]] inline std::int64_t capacity_of(const WorkerLoad& load) {
  return std::max<std::int64_t>(std::min(load.share, load.micro_batch), 1);
}

/// The bytes that the worker will allocate on its device. On the CPU the memory-mapped store is not
/// among them: it is shared, and the system can drop its pages. On a GPU, neither is what the
/// driver and the libraries take for themselves.
[[nodiscard]] std::int64_t planned_bytes(const TrainingSetup& setup, const WorkerLoad& load);

/// The largest micro-batch, at most `load.micro_batch`, that needs at most `limit` bytes; or 0 if
/// not even one row fits.
[[nodiscard]] std::int64_t fit_micro_batch(const TrainingSetup& setup, WorkerLoad load,
                                           std::int64_t limit);

/// Divides `limit` bytes of a GPU. The usual workspace comes first, then the batch, then the store,
/// then a larger workspace if that is of use. `load.gpu` gives the precision. Use `fit_micro_batch`
/// with the result.
[[nodiscard]] GpuMemory choose_gpu_memory(const TrainingSetup& setup, WorkerLoad load,
                                          std::int64_t limit);

}  // namespace gpurun
