#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "common/core/error.h"
#include "common/core/notice.h"

namespace gpurun {

/// What later commands need of a run's `summary.json`.
struct StoredSummary {
  std::string status = "running";
  std::int64_t steps = 0;
  std::int64_t epochs = 0;
  std::int64_t restarts = 0;
  std::int64_t workers = 0;
  double total_seconds = 0;
  double startup_seconds = 0;
  std::string device;  ///< The name of rank 0's.
  std::string waiting_for;
  std::optional<int> exit_code;
  std::optional<Diagnosis> error;
  std::vector<Notice> restart_warnings;
  std::string error_cause;  ///< As it is stored: a `command` has causes that are no `Fault`.
  bool is_command = false;

  /// What a `command` has made of a GPU that it was given.
  struct GpuUse {
    std::string host;
    int index = 0;
    std::optional<bool> touched;
    std::optional<double> use;
    std::optional<std::int64_t> program_bytes;
  };
  std::vector<GpuUse> gpus;
};

/// Whether a stored status is that of a run whose process had not come to its end.
[[nodiscard]] inline bool is_under_way(const std::string& status) {
  return status == "running" || status == "waiting";
}

/// A summary that is missing or unreadable counts as that of a run killed at its start: its
/// checkpoints, not its summary, say how far it came.
[[nodiscard]] StoredSummary read_summary(const std::filesystem::path& folder);

}  // namespace gpurun
