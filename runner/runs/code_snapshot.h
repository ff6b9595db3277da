#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "common/core/notice.h"
#include "runner/job/job.h"
#include "runner/launch/snapshot/snapshot.h"
#include "runner/runs/command_record.h"

// A job that starts later than its command, or more than once, runs its code as it was then. The
// command calls `capture_code` at once, and stores the result in `Snapshot::in(folder)` beside the
// job. Whatever later runs that stored job in that folder gets the snapshot by `attach_snapshot`.
namespace gpurun {

/// The code of the job, or of all of its trials. Empty if it has no `command`, or has a snapshot.
[[nodiscard]] SnapshotFiles capture_code(const Job& job, std::vector<Notice>& warnings);

/// Sets `command.snapshot`, also in the trials, if the job's `file` is stored in the folder that is
/// its `output`, or in that one's sweep, and there is a snapshot.
void attach_snapshot(Job& job, const std::filesystem::path& file);

/// The record by which the job's run is found and goes on. A run with a snapshot of its own keeps
/// the files that it began with, so that no edit ends it; one of data is told in `warnings`.
[[nodiscard]] CommandRecord record_to_run(const Job& job, std::vector<Notice>& warnings);

/// After the run in that folder. If its program has read edited files past the snapshot, this says
/// so, and puts them into the record.
[[nodiscard]] std::optional<Notice> check_snapshot_use(const Job& job,
                                                       const std::filesystem::path& run,
                                                       CommandRecord& record);

}  // namespace gpurun
