#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/agent/gpu_messages.h"
#include "runner/devices/observations.h"

// The doctor's work, which waits for its probes instead of sharing an event loop.
namespace gpurun {

/// One attempt at a sum by NCCL between GPUs.
struct LinkTest {
  std::string way;                     ///< "NCCL without peer-to-peer"
  std::string setting;                 ///< "NCCL_P2P_DISABLE=1"; empty for the first way.
  std::optional<std::string> failure;  ///< Empty if the sum was right.
};

/// All that the probes find on this host.
struct Examination {
  Observations seen;
  GpuSurvey survey;
  /// In the order of a run's stand-bys, up to the first that works. Empty without NCCL, or with
  /// fewer than two usable GPUs.
  std::vector<LinkTest> links;
};

[[nodiscard]] Examination examine(const SurveyRequest& request);

}  // namespace gpurun
