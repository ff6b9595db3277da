#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "common/core/notice.h"
#include "runner/job/job.h"
#include "runner/job/slurm_section.h"

// From a job to what sbatch is given. Pure functions. `run` is the run folder, as an absolute path.
namespace gpurun {

/// The job as it runs in its allocation.
[[nodiscard]] Job job_for_slurm(Job job);

/// Where the allocation may not be what the user expects. `job` is as the user wrote it.
[[nodiscard]] std::vector<Notice> slurm_warnings(const Job& job);

/// Throws if Slurm could not take `run` literally.
[[nodiscard]] std::vector<SbatchFlag> sbatch_flags(const Job& job,
                                                   const std::filesystem::path& run);

/// `gpurun` is the program's path. Nothing of the job but `slurm.setup` is code in the script.
[[nodiscard]] std::string batch_script(const Job& job, const std::filesystem::path& run,
                                       const std::filesystem::path& gpurun);

}  // namespace gpurun
