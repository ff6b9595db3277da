#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "common/core/notice.h"
#include "runner/job/job.h"
#include "trainer/model/memory_estimate.h"

namespace gpurun {

/// The most that one worker may allocate.
struct MemoryLimit {
  std::int64_t bytes = 0;
  bool chosen = false;  ///< By `resources.memory`, and not by what the device has.

  [[nodiscard]] std::string describe() const;
};

[[nodiscard]] MemoryLimit memory_limit(const ResourcesSpec& resources, std::int64_t available);

/// A worker's share of the batch within its memory.
struct MemoryFit {
  WorkerLoad load;         ///< If it does not fit, the least that would do.
  std::int64_t bytes = 0;  ///< What `load` needs.
  bool fits = false;
  std::optional<Notice> split;  ///< If the memory made the micro-batch smaller.
};

/// Fills in the load's micro-batch and, if it is for a GPU, the division of that GPU's memory.
[[nodiscard]] MemoryFit fit_memory(const TrainingSetup& setup, WorkerLoad load,
                                   const MemoryLimit& limit);

/// Throws an Error of `Fault::missing_resource` with both figures.
[[noreturn]] void refuse_memory(const Job& job, const MemoryFit& fit, const MemoryLimit& limit);

}  // namespace gpurun
