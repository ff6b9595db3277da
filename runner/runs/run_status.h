#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "runner/runs/stored_summary.h"

namespace gpurun {

/// A run as its folder shows it to an onlooker.
struct RunStatus {
  std::filesystem::path folder;
  /// Its status is "interrupted" if it says "running" and no process holds the folder.
  StoredSummary summary;
  bool live = false;
  std::int64_t total_steps = 0;
  std::int64_t checkpoint_step = 0;  ///< 0 for none.
};

/// The runs that `place` means: a run folder, a folder of runs such as runs/NAME or runs, or the
/// NAME alone. Oldest first. Throws if there is no such folder.
[[nodiscard]] std::vector<RunStatus> find_runs(const std::filesystem::path& place);

}  // namespace gpurun
