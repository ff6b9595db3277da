#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace gpurun {

/// What two workers change at the same time must not share a line of the cache.
inline constexpr std::size_t kCacheLine = 64;

/// One step that every batch goes through.
struct PipelineStage {
  /// If so, batches take it one at a time and in the order in which they were fetched.
  bool in_order = true;
  std::function<void(int worker)> run;
};

/// How many workers a pipeline has, given the threads that may be used.
[[nodiscard]] int pipeline_workers(int threads);

/// Works through batches on several threads, with the outcome that one thread would have. A worker
/// fetches a batch into its own storage, one worker at a time, and carries it through all `stages`;
/// `fetch` is false at the end. Worker 0 is the caller. The earliest batch's exception is rethrown.
void run_pipeline(int workers, const std::function<bool(int worker)>& fetch,
                  std::span<const PipelineStage> stages);

}  // namespace gpurun
