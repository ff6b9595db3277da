#pragma once

#include <vector>

#include "runner/devices/gpu_survey.h"
#include "trainer/core/notice.h"

namespace gpurun {

/// The ways for GPUs to add up their gradients, from the fastest. All but the last are NCCL.
enum class Rung { nccl, no_peer_to_peer, no_shared_memory, mpi };

/// All that a plan knows of GPUs: the survey, less what earlier attempts have ruled out.
struct GpuOffer {
  GpuSurvey survey;
  Rung rung = Rung::nccl;        ///< The best that is left to try.
  std::vector<Notice> retreats;  ///< Why the better rungs are not.
  bool graphs = true;            ///< False under `GPURUN_CUDA_GRAPHS=0`.
  bool share_over_nccl = false;  ///< `GPURUN_SHARE_GPUS=nccl`
};

}  // namespace gpurun
