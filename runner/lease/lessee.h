#pragma once

#include "runner/job/job.h"
#include "runner/lease/gpu_lease.h"

// What a job asks of the queues.
namespace gpurun {

/// This process, as a run that begins now.
[[nodiscard]] Lessee new_lessee(const ResourcesSpec& resources);

/// On each host. A sweep looks at all GPUs, and leaves the waiting to its trials.
[[nodiscard]] GpuCount gpus_wanted(const Job& job);

/// Whether Slurm has granted this process its GPUs.
[[nodiscard]] bool is_in_slurm_job();

}  // namespace gpurun
