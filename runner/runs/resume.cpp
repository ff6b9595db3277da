#include "runner/runs/resume.h"

#include <fmt/core.h>

#include <utility>

#include "common/core/files.h"
#include "common/core/folders.h"
#include "common/core/pages.h"
#include "common/core/paths.h"
#include "common/text/error_text.h"
#include "runner/runs/checkpoints/checkpoint_folder.h"
#include "runner/runs/run_files.h"
#include "runner/runs/run_record.h"
#include "runner/runs/stop_request.h"
#include "runner/runs/submission.h"
#include "runner/runs/sweep_record.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

using Next = EarlierRun::Next;

[[noreturn]] void refuse_live(const fs::path& folder) {
  refuse_key(folder, "another run is using this folder",
             "wait for it, or end it with `gpurun stop`");
}

std::vector<Notice> check_keep(const RunRecord& earlier, const RunRecord& now) {
  if (earlier.experiment.train.keep == now.experiment.train.keep) return {};
  const bool best = now.experiment.train.keep == Keep::best;
  return {{.cause = "keep_changed",
           .message = best ? "this run has kept its last weights, and the job now asks for the "
                             "best; only epochs from here on can count"
                           : "this run has kept its best weights, and the job now asks for the "
                             "last, as a fixed train.epochs does",
           .remedy = best ? "for the best of all epochs, start anew with --fresh"
                          : "set train.keep to best"}};
}

/// A user's own program may keep what it likes in the folder.
std::int64_t checkpoint_step(const fs::path& folder, const RunRecord& now) {
  return now.program ? 0 : CheckpointFolder(folder).newest_step();
}

/// A submitted program that never started has no work to lose, nor has a run that only waited.
bool has_yet_to_start(const fs::path& folder, const RunRecord& earlier, const RunRecord& now) {
  const StoredSummary summary = read_summary(folder);
  if (summary.workers > 0 || earlier.program.has_value() != now.program.has_value()) return false;
  // A summary that cannot be read has no workers either, but is `running`.
  return summary.status != "running" ? checkpoint_step(folder, now) == 0
                                     : now.program && find_batch_job(folder);
}

/// Takes up a run of the same experiment, which the command may not start a second time.
EarlierRun lock_to_resume(const fs::path& folder, const RunRecord& earlier, const RunRecord& now) {
  std::optional<RunFolder> held = RunFolder::reopen(folder);
  if (!held) refuse_live(folder);
  if (const std::optional<BatchJob> batch = find_reservation(folder)) {
    refuse_key(folder, "this run is already submitted, as Slurm job " + batch->submission.id,
               "wait for it, or end it with `gpurun stop`");
  }
  EarlierRun run{.folder = std::move(*held),
                 .summary = read_summary(folder),
                 .warnings = check_keep(earlier, now)};
  const StoredSummary& summary = run.summary;
  if (summary.status == "finished") {
    // One that stopped early would do so again.
    const bool longer = now.total_steps > summary.steps && summary.steps >= earlier.total_steps;
    run.next = longer ? Next::extend : Next::nothing;
  } else if (const std::int64_t step = checkpoint_step(folder, now); step > now.total_steps) {
    refuse_key(folder,
               fmt::format("this run is at step {}, and the job now ends at step {}", step,
                           now.total_steps),
               "make the job longer, or start a new run in another folder");
  } else if (summary.status == "failed" && summary.error && would_recur(summary.error->fault) &&
             now.total_steps >= earlier.total_steps) {
    run.next = Next::repeat_error;
  }
  return run;
}

/// A folder that cannot be read is no reason to refuse a job that did not name it.
std::optional<RunRecord> same_experiment(const fs::path& folder, const RunRecord& now) {
  const std::optional<RunRecord> record = try_read_record(folder);
  return record && difference(*record, now).empty() ? record : std::nullopt;
}

bool can_go_on(const fs::path& folder, const StoredSummary& summary, const RunRecord& now) {
  return summary.status != "finished" && !find_reservation(folder) &&
         checkpoint_step(folder, now) <= now.total_steps;
}

std::optional<EarlierRun> unfinished_run(const fs::path& folder, const RunRecord& now) {
  const std::optional<RunRecord> earlier = same_experiment(folder, now);
  if (!earlier || RunFolder::is_live(folder)) return std::nullopt;
  if (read_summary(folder).status == "finished") return std::nullopt;
  std::optional<RunFolder> held = RunFolder::reopen(folder);
  // Read again under the lock: the run may have come to its end meanwhile.
  StoredSummary summary = read_summary(folder);
  if (!held || !can_go_on(folder, summary, now)) return std::nullopt;
  return EarlierRun{.folder = std::move(*held),
                    .summary = std::move(summary),
                    .warnings = check_keep(*earlier, now)};
}

std::optional<PreprocessingRules> rules_of_run(const fs::path& folder) {
  const std::optional<RunRecord> record = try_read_record(folder);
  return record && !record->program ? std::optional(record->rules) : std::nullopt;
}

std::optional<PreprocessingRules> rules_of_sweep(const fs::path& folder) {
  if (!is_sweep_folder(folder)) return std::nullopt;
  for (const fs::path& entry : list_folder(folder)) {
    if (!is_trial_name(entry.filename().native())) continue;
    if (const std::optional<PreprocessingRules> rules = rules_of_run(entry)) return rules;
  }
  return std::nullopt;
}

}  // namespace

void check_output(const Job& job, RunMode mode) {
  if (job.output.empty()) return;
  if (mode == RunMode::fresh || !read_record(job.output)) {
    RunFolder::check(job.output);
  } else if (RunFolder::is_live(job.output)) {
    refuse_live(job.output);
  }
}

std::optional<EarlierRun> find_earlier_run(const Job& job, const RunRecord& record, RunMode mode,
                                           const fs::path& runs) {
  if (mode == RunMode::fresh) return std::nullopt;
  if (!job.output.empty()) {
    const std::optional<RunRecord> earlier = read_record(job.output);
    if (!earlier) return std::nullopt;
    if (const std::string other = difference(*earlier, record);
        !other.empty() && !has_yet_to_start(job.output, *earlier, record)) {
      refuse_key(job.output,
                 "this folder holds another experiment, which gpurun will not overwrite: " + other,
                 "choose a new folder, or run the job.yaml in this one to go on with it");
    }
    return lock_to_resume(job.output, *earlier, record);
  }
  for (const fs::path& folder : runs_to_consider(job, mode, runs)) {
    if (mode == RunMode::usual) return unfinished_run(folder, record);
    if (const std::optional<RunRecord> earlier = same_experiment(folder, record))
      return lock_to_resume(folder, *earlier, record);
  }
  return std::nullopt;
}

std::vector<fs::path> runs_to_consider(const Job& job, RunMode mode, const fs::path& runs) {
  if (mode == RunMode::fresh) return {};
  std::vector<fs::path> folders = RunFolder::numbered(runs / job.name);
  if (mode == RunMode::usual && !folders.empty()) folders.resize(1);
  return folders;
}

bool would_resume(const fs::path& folder, const RunRecord& record, RunMode mode) {
  if (!same_experiment(folder, record)) return false;
  return mode == RunMode::resume ||
         (!RunFolder::is_live(folder) && can_go_on(folder, read_summary(folder), record));
}

std::string why_not_resumed(const Job& job, const RunRecord& record, const fs::path& runs) {
  const std::vector<fs::path> folders = RunFolder::numbered(runs / job.name);
  if (!job.output.empty() || folders.empty()) return "";
  const fs::path& folder = folders.front();
  const std::int64_t step = CheckpointFolder(folder).newest_step();
  if (step == 0 || read_summary(folder).status == "finished") return "";
  std::string reason =
      RunFolder::is_live(folder) ? "it is live" : "it has come further than this job goes";
  if (const std::optional<BatchJob> batch = find_reservation(folder)) {
    reason = "it is submitted, as Slurm job " + batch->submission.id;
  }
  const bool can_resume =
      !RunFolder::is_live(folder) && can_go_on(folder, read_summary(folder), record);
  try {
    const std::optional<RunRecord> earlier = read_record(folder);
    const std::string other = earlier ? difference(*earlier, record) : "it has no experiment.json";
    // A run that is in the way for another reason was not compared by its own rules.
    const bool blocked = earlier && earlier->rules != record.rules && !can_resume;
    if (!other.empty() && !blocked) reason = other;
  } catch (const Error& error) {
    reason = with_place(error.diagnoses().front());
  }
  return fmt::format("Not resuming {}, which is at step {}: {}.", folder.string(), step, reason);
}

void keep_result(const EarlierRun& run) { keep_result(run.folder.path(), run.summary.steps); }

void keep_result(const fs::path& folder, std::int64_t steps) {
  if (!path_exists(folder / run_files::kModel)) return;
  const MappedFile model(folder / run_files::kModel, Fault::system);
  std::string tag = fmt::format("step-{}", steps);
  const auto kept_model = [&] { return folder / fmt::format("model-{}.safetensors", tag); };
  for (int copy = 2; path_exists(kept_model()); ++copy) {
    if (MappedFile(kept_model(), Fault::system).text() == model.text()) return;
    tag = fmt::format("step-{}-{}", steps, copy);
  }
  if (path_exists(folder / run_files::kSummary)) {
    write_atomically(folder / fmt::format("summary-{}.json", tag),
                     MappedFile(folder / run_files::kSummary, Fault::system).text());
  }
  AtomicFile copy(kept_model());
  read_through(model.bytes(), [&](std::span<const std::byte> part) {
    copy.append({reinterpret_cast<const char*>(part.data()), part.size()});
  });
  copy.commit();
}

void clear_leftovers(const RunFolder& folder) {
  remove_temporary_files(folder.path());
  take_stop_request(folder.path());
}

std::optional<PreprocessingRules> stored_rules(const fs::path& folder) {
  if (const std::optional<PreprocessingRules> rules = rules_of_run(folder)) return rules;
  if (is_sweep_folder(folder)) return rules_of_sweep(folder);
  return is_trial_folder(folder) ? rules_of_sweep(folder.parent_path()) : std::nullopt;
}

}  // namespace gpurun
