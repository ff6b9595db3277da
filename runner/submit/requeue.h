#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "runner/job/job.h"

// Whether a submitted job goes on. Its batch script asks at each start, since Slurm also requeues
// by itself, and when it has stopped for the time limit.
namespace gpurun {

/// The exit code that tells the script no. With any other failure it goes on.
constexpr int kNoRequeue = 9;

enum class RequeueEvent { start, time_limit };

/// What a submission has been through.
struct RequeueCounts {
  std::int64_t starts = 0;
  std::int64_t idle_starts = 0;  ///< Since the run last advanced.
  bool timed_out = false;        ///< Since then.
};

/// Counts the event in. Returns why the job must end, with the remedy; empty if it goes on.
[[nodiscard]] std::string decide_requeue(const Job& job, RequeueEvent event, bool has_advanced,
                                         RequeueCounts& requeues);

/// The same for the run in that folder, which keeps the counts.
[[nodiscard]] std::string check_requeue(const std::filesystem::path& run, RequeueEvent event);

}  // namespace gpurun
