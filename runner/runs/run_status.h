#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "runner/runs/stored_summary.h"
#include "runner/runs/submission.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {

/// A run as its folder shows it to an onlooker.
struct RunStatus {
  std::filesystem::path folder;
  /// Its status is "interrupted" if it `is_under_way` and no process holds the folder. A
  /// submitted run can also be "queued", "starting", "not_started" or, if Slurm does not answer,
  /// "submitted".
  StoredSummary summary;
  bool live = false;
  std::int64_t total_steps = 0;
  std::int64_t checkpoint_step = 0;  ///< 0 for none.
  std::optional<BatchJob> batch;
  /// If the folder is a sweep's. Its steps and restarts are then the sums of `trials`.
  std::optional<SweepRecord> sweep;
  std::vector<RunStatus> trials;  ///< Those that have begun.

  /// Whether a process holds it, or Slurm is going to start one.
  [[nodiscard]] bool is_active() const { return live || (batch && batch->may_go_on()); }
  /// That of its gpurun, once it has ended. One that left no word counts as killed.
  [[nodiscard]] int exit_code() const;
};

/// The runs that `place` means: a run folder, a folder of runs such as runs/NAME or runs, or the
/// NAME alone. Oldest first. Throws if there is no such folder.
[[nodiscard]] std::vector<RunStatus> find_runs(const std::filesystem::path& place);

/// The newest of them, if there is any. With `for_model`, that of a `command` comes last.
[[nodiscard]] std::optional<RunStatus> find_newest_run(const std::filesystem::path& place,
                                                       bool for_model = false);
/// `latest` means all of runs/, unless something has that name.
[[nodiscard]] std::filesystem::path resolve_run_argument(const std::filesystem::path& word);

}  // namespace gpurun
