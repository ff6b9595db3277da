#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runner/job/run_folder.h"
#include "runner/job/stored_job.h"
#include "runner/runs/run_mode.h"
#include "runner/runs/run_record.h"
#include "runner/runs/sweep_record.h"

namespace gpurun {

/// A trial of the job, checked against its data.
struct CheckedTrial {
  std::map<std::string, std::string> values;
  StoredJob job;  ///< Resolved.
  RunRecord experiment;
};

/// A job with a sweep, and all that it takes to store it or to find it again.
struct CheckedSweep {
  std::string name;
  std::filesystem::path output;
  std::vector<std::string> keys;
  StoredJob job;  ///< The whole, resolved.
  std::vector<CheckedTrial> trials;
  bool of_folds = false;
};

/// Where a sweep's folder keeps what belongs to one trial.
struct TrialFiles {
  TrialFiles(const std::filesystem::path& sweep, const TrialRecord& trial)
      : run(sweep / trial.name()),
        job(sweep / "jobs" / (trial.name() + ".yaml")),
        log(sweep / "logs" / (trial.name() + ".log")) {}

  std::filesystem::path run;
  std::filesystem::path job;
  std::filesystem::path log;
};

/// A folder, locked, and the job's trials in their order as it has them.
struct SweepFolder {
  RunFolder folder;
  SweepRecord record;

  /// Whether all trials are folds that have finished, and their average has yet to be made.
  [[nodiscard]] bool lacks_average() const;
  [[nodiscard]] bool has_work() const { return record.count("waiting") > 0 || lacks_average(); }
  /// The line that says that it has none.
  [[nodiscard]] std::string describe_lack_of_work() const;
};

/// The earlier sweep that has a trial in common with this one, if the mode allows it to be taken
/// up. Throws if it allows no new one either.
[[nodiscard]] std::optional<SweepFolder> find_earlier_sweep(const CheckedSweep& sweep,
                                                            RunMode mode);

/// The numbered folders that it looks at for a sweep of that name, in its order.
[[nodiscard]] std::vector<std::filesystem::path> sweeps_to_consider(const std::string& name,
                                                                    RunMode mode);

/// Whether it would choose that one. This locks nothing.
[[nodiscard]] bool would_resume(const std::filesystem::path& folder, const CheckedSweep& sweep,
                                RunMode mode);

/// A line on why the newest sweep is passed over, if it has run some of these values; else empty.
[[nodiscard]] std::string why_not_resumed(const CheckedSweep& sweep, RunMode mode);

/// What had changed, between the sweep's start and that of the trial in `run`; empty if nothing.
[[nodiscard]] std::string change_since_check(const CheckedTrial& trial,
                                             const std::filesystem::path& run);

/// The record of a sweep in which nothing has run.
[[nodiscard]] SweepRecord new_record(const CheckedSweep& sweep);

/// The files that make a folder the sweep's. `sweep.json` comes first.
[[nodiscard]] std::vector<StoredFile> files_of(const CheckedSweep& sweep, const SweepFolder& place);

}  // namespace gpurun
