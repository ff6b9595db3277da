#include "runner/sweep/sweep_folder.h"

#include <fmt/core.h>

#include <algorithm>
#include <list>
#include <utility>

#include "common/core/error.h"
#include "common/core/paths.h"
#include "common/text/error_text.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"
#include "runner/job/stored_job.h"
#include "runner/runs/json_view.h"
#include "runner/runs/run_files.h"
#include "runner/runs/submission.h"
#include "runner/sweep/trial_results.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// How a trial of the job compares with the run of a stored one.
enum class TrialMatch { no_run, other, longer, same };

TrialMatch compare(const std::optional<RunRecord>& earlier, const RunRecord& now) {
  if (!earlier) return TrialMatch::no_run;
  if (now.total_steps < earlier->total_steps || !difference(*earlier, now).empty())
    return TrialMatch::other;
  return now.total_steps > earlier->total_steps ? TrialMatch::longer : TrialMatch::same;
}

/// The values that set trials apart although their runs are the same experiment.
std::map<std::string, std::string> beside_experiment(std::map<std::string, std::string> values) {
  std::erase_if(values, [](const auto& entry) {
    const std::string& key = entry.first;
    if (key == "train.precision" || key == "train.micro_batch" || key == "train.keep") return false;
    return key.starts_with("data") || key.starts_with("model") || key.starts_with("train.");
  });
  return values;
}

/// Pairs the job's trials with those that a folder has.
class TrialMatcher {
 public:
  /// If it `extends`, a trial that is now longer is still the same.
  TrialMatcher(const fs::path& folder, bool extends)
      : folder_(folder), extends_(extends), stored_(read_sweep_record(folder)) {
    for (const auto* list : {&stored_.trials, &stored_.dropped}) {
      for (const TrialRecord& trial : *list) {
        const TrialFiles files(folder, trial);
        left_.push_back(
            {trial,
             {read_file_or_empty(files.job), read_file_or_empty(private_env_file(files.job))},
             read_record(first_run_of(files.run))});
        last_number_ = std::max(last_number_, trial.number);
        const std::optional<RunRecord>& run = left_.back().run;
        has_older_rules_ = has_older_rules_ || (run && run->rules != PreprocessingRules::current);
      }
    }
  }

  /// Like a single run, and unlike a sweep, finished folds are not what a job goes on with.
  [[nodiscard]] bool is_finished_run() const {
    return stored_.of_folds() && stored_.status == "finished";
  }

  /// Nothing if they have no trial in common, or of folds, not all.
  std::optional<SweepRecord> merge(const CheckedSweep& sweep) {
    if (stored_.of_folds() != sweep.of_folds) return std::nullopt;
    SweepRecord record{.name = sweep.name,
                       .keys = stored_.keys,
                       .seconds = stored_.seconds,
                       .slots = stored_.slots,
                       .fallbacks = stored_.fallbacks,
                       .warnings = stored_.warnings};
    for (const CheckedTrial& trial : sweep.trials) record.trials.push_back(take_same_job(trial));
    for (std::size_t i = 0; i < sweep.trials.size(); ++i) {
      if (record.trials[i].number != 0) continue;
      if (sweep.of_folds) return std::nullopt;
      record.trials[i] = take_equal(sweep.trials[i]);
    }
    if (!related_ || (sweep.of_folds && !left_.empty())) return std::nullopt;
    // The resolved job, which is what Slurm runs, spells the values out. The user's are shorter.
    if (!all_texts_agree_) {
      record.keys = sweep.keys;
      for (std::size_t i = 0; i < sweep.trials.size(); ++i) {
        record.trials[i].values = sweep.trials[i].values;
      }
    }
    for (const StoredTrial& stored : left_) record.dropped.push_back(stored.trial);
    return record;
  }

  /// What sets the job apart from the first stored trial that has run with the same values.
  [[nodiscard]] std::string difference_from(const CheckedSweep& sweep) const {
    for (const StoredTrial& stored : left_) {
      const auto trial =
          std::ranges::find(sweep.trials, stored.trial.values, &CheckedTrial::values);
      if (stored.run && trial != sweep.trials.end())
        return difference(*stored.run, trial->experiment);
    }
    return "";
  }

 private:
  struct StoredTrial {
    TrialRecord trial;
    StoredJob job;
    std::optional<RunRecord> run;
  };

  /// The stored trial with the same job or values; without one, its number is 0.
  TrialRecord take_same_job(const CheckedTrial& trial) {
    for (auto stored = left_.begin(); stored != left_.end(); ++stored) {
      const bool same_text = stored->job == trial.job;
      if (!same_text && stored->trial.values != trial.values) continue;
      const TrialMatch match = compare(stored->run, trial.experiment);
      if (match == TrialMatch::other || (match == TrialMatch::longer && !extends_)) continue;
      related_ = related_ || (same_text && !has_older_rules_) || match != TrialMatch::no_run;
      all_texts_agree_ = all_texts_agree_ && same_text;
      return take(stored, match);
    }
    all_texts_agree_ = false;
    return {};
  }

  /// One whose run is this experiment, however its values were written; or else a new one.
  TrialRecord take_equal(const CheckedTrial& trial) {
    const auto others = beside_experiment(trial.values);
    const auto equal = std::ranges::find_if(left_, [&](const StoredTrial& stored) {
      return compare(stored.run, trial.experiment) == TrialMatch::same &&
             (trial.experiment.program || beside_experiment(stored.trial.values) == others);
    });
    if (equal == left_.end()) return {.number = ++last_number_};
    related_ = true;
    return take(equal, TrialMatch::same);
  }

  TrialRecord take(std::list<StoredTrial>::iterator stored, TrialMatch match) {
    TrialRecord trial = std::move(stored->trial);
    left_.erase(stored);
    const TrialResult result = read_trial_result(TrialFiles(folder_, trial).run);
    result.copy_to(trial);
    if (match == TrialMatch::longer || !result.is_over()) {
      trial.status = "waiting";
      trial.error.reset();
    }
    return trial;
  }

  fs::path folder_;
  bool extends_;
  SweepRecord stored_;
  std::list<StoredTrial> left_;
  int last_number_ = 0;
  /// Such a sweep passes its rules on to new trials, so only one that has run can tie a job to it.
  bool has_older_rules_ = false;
  bool related_ = false;
  bool all_texts_agree_ = true;
};

SweepFolder lock_to_resume(const fs::path& folder, const CheckedSweep& sweep, bool extends) {
  const std::string kind = sweep.of_folds ? "job" : "sweep";
  std::optional<RunFolder> held = RunFolder::reopen(folder);
  if (!held) {
    refuse_key(folder, "this " + kind + " is running already",
               "wait for it, end it with `gpurun stop`, or start another with --fresh");
  }
  if (const std::optional<BatchJob> batch = find_reservation(folder)) {
    refuse_key(folder,
               "this " + kind + " is already submitted, as Slurm job " + batch->submission.id,
               "wait for it, or end it with `gpurun stop`");
  }
  std::optional<SweepRecord> record = TrialMatcher(folder, extends).merge(sweep);
  if (!record) {
    const std::string other = TrialMatcher(folder, extends).difference_from(sweep);
    refuse_key(folder,
               "this folder holds another " + kind + ", which gpurun will not overwrite" +
                   (other.empty() ? "" : ": " + other),
               "choose a new folder, or run the job.yaml in this one to go on with it");
  }
  return {std::move(*held), std::move(*record)};
}

}  // namespace

bool SweepFolder::lacks_average() const {
  const fs::path path = folder.path();
  return record.of_folds() && record.count("finished") == std::ssize(record.trials) &&
         (read_trial_result(path).status != "finished" || !path_exists(path / run_files::kModel) ||
          !path_exists(path / run_files::kOutOfFold));
}

std::string SweepFolder::describe_lack_of_work() const {
  return fmt::format("The {} in {} has no {} left to run; --fresh starts another.\n",
                     record.of_folds() ? "job" : "sweep",
                     escape(display_path(folder.path()).string()), record.noun());
}

std::optional<SweepFolder> find_earlier_sweep(const CheckedSweep& sweep, RunMode mode) {
  if (mode == RunMode::fresh) return std::nullopt;
  if (!sweep.output.empty()) {
    if (!is_sweep_folder(sweep.output)) return std::nullopt;
    return lock_to_resume(sweep.output, sweep, true);
  }
  for (const fs::path& folder : sweeps_to_consider(sweep.name, mode)) {
    if (would_resume(folder, sweep, mode))
      return lock_to_resume(folder, sweep, mode == RunMode::resume);
  }
  return std::nullopt;
}

std::vector<fs::path> sweeps_to_consider(const std::string& name, RunMode mode) {
  if (mode == RunMode::fresh) return {};
  std::vector<fs::path> folders = RunFolder::numbered(fs::path("runs") / name);
  // A single run of the job, as with `--set sweep=none`, does not hide its sweep.
  std::erase_if(folders, [](const fs::path& folder) { return !is_sweep_folder(folder); });
  if (mode == RunMode::usual && !folders.empty()) folders.resize(1);
  return folders;
}

bool would_resume(const fs::path& folder, const CheckedSweep& sweep, RunMode mode) {
  try {
    TrialMatcher stored(folder, mode == RunMode::resume);
    if (stored.is_finished_run() && mode == RunMode::usual && sweep.output.empty()) return false;
    return stored.merge(sweep).has_value();
  } catch (const Error&) {
    // A folder that cannot be read is no reason to refuse a job that did not name it.
    return false;
  }
}

std::string why_not_resumed(const CheckedSweep& sweep, RunMode mode) {
  const std::vector<fs::path> folders = sweeps_to_consider(sweep.name, mode);
  if (!sweep.output.empty() || folders.empty()) return "";
  std::string reason;
  try {
    const TrialMatcher stored(folders.front(), false);
    if (!stored.is_finished_run()) reason = stored.difference_from(sweep);
  } catch (const Error& error) {
    reason = with_place(error.diagnoses().front());
  }
  return reason.empty()
             ? ""
             : escape(fmt::format("Not resuming {}: {}.", folders.front().string(), reason)) + "\n";
}

std::string change_since_check(const CheckedTrial& trial, const fs::path& run) {
  try {
    std::optional<RunRecord> record = read_record(first_run_of(run));
    if (!record) return "";
    if (const auto& checked = trial.experiment.program; checked && record->program) {
      // Those are what earlier trials have written.
      std::erase_if(record->program->files,
                    [&](const auto& file) { return !checked->files.contains(file.first); });
    }
    return difference(*record, trial.experiment);
  } catch (const Error& error) {
    return with_place(error.diagnoses().front());
  }
}

SweepRecord new_record(const CheckedSweep& sweep) {
  SweepRecord record{.name = sweep.name, .keys = sweep.keys};
  for (const CheckedTrial& trial : sweep.trials) {
    record.trials.push_back({.number = static_cast<int>(record.trials.size()) + 1,
                             .values = trial.values,
                             .is_fold = sweep.of_folds});
  }
  return record;
}

std::vector<StoredFile> files_of(const CheckedSweep& sweep, const SweepFolder& place) {
  const fs::path folder = place.folder.path();
  std::vector<StoredFile> files = {{folder / run_files::kSweep, sweep_json(place.record)}};
  const auto add = [&](const StoredJob& job, const fs::path& path) {
    for (StoredFile& file : job.files(path)) files.push_back(std::move(file));
  };
  add(sweep.job, folder / "job.yaml");
  for (std::size_t i = 0; i < sweep.trials.size(); ++i) {
    add(sweep.trials[i].job, TrialFiles(folder, place.record.trials[i]).job);
  }
  return files;
}

}  // namespace gpurun
