#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "common/core/error.h"
#include "runner/job/job.h"
#include "runner/runs/submission.h"

namespace gpurun {

/// Throws if there is no sbatch.
void require_sbatch();

/// Throws unless bash can parse `slurm.setup`. An open quote would swallow the rest of the script.
void check_setup(const Job& job);

/// What sbatch's complaint means for this job.
[[nodiscard]] Diagnosis explain_sbatch_error(const Job& job, std::string_view complaint);

struct SbatchResult {
  Submission submission;
  std::string remarks;  ///< sbatch's own, which sites use to tell of their rules.
};

/// Queues the script that is stored in the run folder. Throws if Slurm does not take it.
[[nodiscard]] SbatchResult sbatch(const Job& job, const std::filesystem::path& run);

}  // namespace gpurun
