#pragma once

#include <vector>

#include "runner/agent/gpu_messages.h"
#include "runner/agent/nccl_tester.h"
#include "runner/devices/probe_results.h"

// The doctor's work, which waits for its probes instead of sharing an event loop.
namespace gpurun {

/// All that the probes find on this host.
struct GpuInspection {
  ProbeResults seen;
  GpuSurvey survey;
  /// In the order of a run's fallbacks, up to the first that works. Empty without NCCL, or
  /// with fewer than two usable GPUs.
  std::vector<NcclTest> links;
};

/// It holds the GPUs meanwhile, and leaves alone those that other runs have.
[[nodiscard]] GpuInspection inspect_gpus(SurveyRequest request);

}  // namespace gpurun
