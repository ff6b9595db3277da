#pragma once

#include <string>
#include <vector>

#include "common/core/notice.h"
#include "runner/devices/gpu_survey.h"
#include "runner/job/job.h"

namespace gpurun {

/// The GPUs that a job gets.
struct ChosenGpus {
  std::vector<Gpu> gpus;          ///< In the order of their ranks; none for the CPU.
  std::vector<Notice> fallbacks;  ///< Why there are fewer than were asked for; else empty.
  std::vector<Notice> notices;    ///< Why others are not used, although none is missed.
};

/// The GPUs asked for, or else the healthy ones of those, which may be none.
[[nodiscard]] ChosenGpus choose_gpus(const ResourcesSpec& resources, const GpuSurvey& survey);

}  // namespace gpurun
