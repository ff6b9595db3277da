#pragma once

#include <string>
#include <vector>

#include "runner/devices/gpu_survey.h"
#include "runner/lease/claim.h"

namespace gpurun {

/// What `gpurun status --gpus` shows.
struct GpuBoard {
  struct Row {
    Gpu gpu;
    GpuSample sample;
    std::vector<Claim> holders;
  };
  struct Waiter {
    Claim claim;
    std::vector<int> gpus;  ///< The indices of those that would do.
  };
  std::vector<Row> rows;
  std::vector<Waiter> waiters;  ///< In their order.
  std::string why_no_gpus;
};

/// `claims` are oldest first, and `scope` is as in `Lessee`.
[[nodiscard]] GpuBoard make_gpu_board(const GpuSurvey& survey,
                                      const std::vector<GpuSample>& samples,
                                      const std::vector<Claim>& claims, const std::string& scope);

// These name a run's folder only to those whom the system shows its process's files: its owner, and
// root.
[[nodiscard]] std::string describe_gpu_board(const GpuBoard& board);
[[nodiscard]] std::string gpu_board_json(const GpuBoard& board);

}  // namespace gpurun
