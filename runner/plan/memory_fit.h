#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <span>
#include <vector>
#include "common/core/notice.h"
#include "runner/job/job.h"
#include "trainer/model/memory_estimate.h"

namespace gpurun {

/// The most that one worker may allocate.
struct MemoryLimit {
  std::int64_t bytes = 0;
  bool chosen = false;  ///< By `resources.memory`, and not by what the device has.

  [[nodiscard]] std::string describe() const;
  bool operator==(const MemoryLimit&) const = default;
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

struct WorkerRoom {
  WorkerLoad load;
  MemoryLimit limit;

  bool operator==(const WorkerRoom&) const = default;
};

/// That for all workers of a run, with the least of the savings that the job leaves open: sharding
/// where it avoids splitting the batch or lets the model fit, and recomputation only for the
/// latter. If none is enough, it takes those that need least.
[[nodiscard]] std::vector<MemoryFit> fit_workers(const TrainingSetup& setup,
                                                 const ResourcesSpec& resources,
                                                 std::span<const WorkerRoom> workers);

/// The changes that are known to make it fit, each followed by "; or "; else empty.
[[nodiscard]] std::string what_would_fit(const TrainingSetup& setup, const MemoryFit& fit,
                                         const MemoryLimit& limit);

/// Throws an Error of `Fault::missing_resource` with both figures. Before it comes the first of the
/// `fallbacks` that tells of a GPU without room.
[[noreturn]] void refuse_memory(const Job& job, const TrainingSetup& setup, const MemoryFit& fit,
                                const MemoryLimit& limit, std::span<const Notice> fallbacks = {});

}  // namespace gpurun
