#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runner/job/job.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {

/// What a trial's run folder says of it.
struct TrialResult {
  std::string status;  ///< Empty if it has no summary.
  std::string waiting_for;
  double waited = 0;              ///< In seconds.
  std::vector<std::string> gpus;  ///< Their UUIDs.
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

/// Whether all trials mean the same by their loss.
[[nodiscard]] bool losses_compare(const Sweep& sweep);

/// The `train.metric` of all trials, or "loss" if they differ in it.
[[nodiscard]] std::string_view common_metric(const Sweep& sweep);

/// Ranks the finished trials: by a `named` metric if all have it, else by their loss if `by_loss`,
/// else by accuracy or RMSE if all have it.
/// Validation scores come before those of the training rows, and test scores never decide.
void rank_trials(SweepRecord& record, bool by_loss, std::string_view named = "loss");

}  // namespace gpurun
