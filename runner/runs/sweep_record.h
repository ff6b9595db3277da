#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/core/notice.h"

namespace gpurun {

/// What a sweep knows of one trial. The trial's own folder has the last word.
struct TrialRecord {
  int number = 0;                             ///< From 1, and never given out again.
  std::map<std::string, std::string> values;  ///< By swept key, as YAML on one line.
  std::string status = "waiting";             ///< running, stopped, failed, finished
  std::string device;                         ///< Where it last ran.
  std::int64_t steps = 0;
  double seconds = 0;  ///< Over all the commands that have run it.
  std::string split;   ///< Of the scores: "validation" or "train".
  std::vector<std::pair<std::string, double>> scores;
  int rank = 0;  ///< 1 for the best; 0 if it cannot be ranked.
  std::optional<Notice> error;
  bool is_fold = false;

  /// "trial-003" or "fold-3", which names its folder.
  [[nodiscard]] std::string name() const;
  /// "trial 3" or "fold 3"
  [[nodiscard]] std::string title() const;
  [[nodiscard]] std::optional<double> score(std::string_view metric) const;
};

/// The content of a sweep folder's `sweep.json`. A job's folds are the trials of such a sweep, and
/// are not ranked.
struct SweepRecord {
  std::string name;
  std::string status = "running";  ///< waiting, stopped, failed, finished
  std::optional<int> exit_code;
  std::vector<std::string> keys;
  std::string ranked_split;  ///< Both are empty while no trial can be ranked.
  std::string ranked_by;
  double seconds = 0;
  std::vector<std::string> slots;  ///< The devices, each of which runs one trial at a time.
  std::vector<Notice> fallbacks;
  std::vector<Notice> warnings;
  std::vector<TrialRecord> trials;
  std::vector<TrialRecord> dropped;  ///< Those that the job no longer names. Their folders stay.

  [[nodiscard]] bool of_folds() const { return !trials.empty() && trials.front().is_fold; }
  [[nodiscard]] std::string noun() const { return of_folds() ? "fold" : "trial"; }
  [[nodiscard]] std::int64_t count(std::string_view trial_status) const;
  /// Null if no trial is ranked.
  [[nodiscard]] const TrialRecord* best() const;
  /// The ranked ones from the best on, then the others.
  [[nodiscard]] std::vector<const TrialRecord*> in_order() const;
};

/// "2 of 6 trials finished, 1 failed, 3 running"
[[nodiscard]] std::string describe_counts(const SweepRecord& record);

[[nodiscard]] bool is_sweep_folder(const std::filesystem::path& folder);
/// Whether `TrialRecord::name` could have given it.
[[nodiscard]] bool is_trial_name(std::string_view name);
[[nodiscard]] bool is_trial_folder(const std::filesystem::path& folder);
/// The run that stands for a trial's experiment: the trial's own, or that of its first fold.
[[nodiscard]] std::filesystem::path first_run_of(const std::filesystem::path& trial);
[[nodiscard]] std::string sweep_json(const SweepRecord& record);
void write_sweep_record(const std::filesystem::path& folder, const SweepRecord& record);
/// Throws if the folder has none that can be read.
[[nodiscard]] SweepRecord read_sweep_record(const std::filesystem::path& folder);

}  // namespace gpurun
