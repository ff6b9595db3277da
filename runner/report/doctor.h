#pragma once

#include <string>
#include <vector>

#include "runner/agent/gpu_inspection.h"
#include "runner/devices/host.h"

// What `gpurun doctor` prints.
namespace gpurun {

/// Everything that keeps a run from using all of the host's GPUs at full speed.
[[nodiscard]] std::vector<Notice> problems_of(const GpuInspection& inspection);
/// Those among them that the tests of the links found.
[[nodiscard]] std::vector<Notice> link_problems(const GpuInspection& inspection);

/// `job` is what a job would use, in whole lines; empty without a job.
[[nodiscard]] std::string describe_inspection(const Host& host, const GpuInspection& inspection,
                                              const std::string& job);
/// `plan` is the text of `gpurun plan --json`; empty without a job.
[[nodiscard]] std::string inspection_json(const Host& host, const GpuInspection& inspection,
                                          const std::string& plan);

}  // namespace gpurun
