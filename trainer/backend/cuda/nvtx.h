#pragma once

namespace gpurun::cuda {

/// Names its lifetime on a profiler's timeline, through NVTX. Without a profiler, or in a build
/// without the CUDA toolkit, it does nothing.
class TraceRange {
 public:
  explicit TraceRange(const char* name);
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
  ~TraceRange();
};

}  // namespace gpurun::cuda
