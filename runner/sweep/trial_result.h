#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runner/runs/sweep_record.h"

namespace gpurun {

/// What a trial's run folder says of it.
struct TrialResult {
  std::string status;  ///< Empty if it has no summary.
  std::int64_t steps = 0;
  std::string split;
  /// The summary's validation scores; else the last line of `metrics.jsonl` that has a loss, where
  /// one of the validation rows beats one of the training rows.
  std::vector<std::pair<std::string, double>> scores;
  std::optional<Notice> error;
  bool would_fail_again = false;
  std::vector<Notice> fallbacks;
  std::vector<Notice> warnings;

  /// Whether running it again would change nothing.
  [[nodiscard]] bool is_over() const { return status == "finished" || would_fail_again; }
  void copy_to(TrialRecord& trial) const;
};

[[nodiscard]] TrialResult read_trial_result(const std::filesystem::path& run);

}  // namespace gpurun
