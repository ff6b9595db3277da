#include <fmt/core.h>

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "common/core/files.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/cli/commands.h"
#include "runner/cli/run_request.h"
#include "runner/cli/sweep.h"
#include "runner/job/job.h"
#include "runner/launch/executables.h"
#include "runner/mirror/mirror.h"
#include "runner/report/run_footer.h"
#include "runner/runs/code_snapshot.h"
#include "runner/runs/resume.h"
#include "runner/runs/run_files.h"
#include "runner/submit/batch_script.h"
#include "runner/submit/file_transaction.h"
#include "runner/submit/requeue.h"
#include "runner/submit/sbatch.h"
#include "runner/workload/prepare_data.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

void store_script(const Job& job, const SlurmFiles& files, FileTransaction& changes) {
  changes.write(files.script, batch_script(job, files.run, this_program()));
  changes.remove(files.progress);
  if (!fs::exists(files.log)) changes.write(files.log, "");
  close_logs(job, files.log.parent_path());
}

/// Fills in what the data decides. A user's own program is not sought here, since `slurm.setup`
/// may be what puts it in PATH.
RunRecord resolve_job(Job& job, RunMode mode, std::vector<Notice>& warnings, Console& console) {
  if (job.is_command()) return {.program = record_to_run(job, warnings)};
  const TrainingSetup setup = prepare_to_run(job, mode, console);
  const KeyLocations places = job.experiment.places;
  job.experiment = setup.experiment;
  job.experiment.places = places;
  warnings = setup.warnings;
  return record_of(setup);
}

/// Takes the run's folder and stores all that the batch job needs. The folder is unlocked again,
/// since that job may start at once; from then on its submission keeps others out.
fs::path reserve(const Job& job, const RunRecord& record, std::optional<EarlierRun> earlier,
                 FileTransaction& changes) {
  const RunFolder folder =
      earlier ? std::move(earlier->folder) : RunFolder::create(job.name, job.output);
  const SlurmFiles files(folder.path());
  if (!earlier) {
    if (job.output.empty()) changes.created(files.run);
    changes.created(files.run / ".lock");
    changes.created(files.run / run_files::kExperiment);
  }
  changes.write(files.submission, submission_json({}));
  if (!earlier) {
    write_record(files.run, record);
    changes.write(job_to_store(job).files(files.run / "job.yaml"));
  }
  changes.write(job_to_store(job).files(files.job));
  store_script(job, files, changes);
  return files.run;
}

/// The same for a sweep.
fs::path reserve(const Job& job, const CheckedSweep& sweep, std::optional<SweepFolder> place,
                 FileTransaction& changes) {
  if (!place) {
    place.emplace(RunFolder::create(job.name, job.output), new_record(sweep));
    if (job.output.empty()) changes.created(place->folder.path());
    changes.created(place->folder.path() / ".lock");
  }
  const SlurmFiles files(place->folder.path());
  changes.write(files.submission, submission_json({}));
  changes.write(files_of(sweep, *place));
  changes.write(sweep.job.files(files.job));
  store_script(job, files, changes);
  return files.run;
}

/// Submits the script in the folder that `take_folder` has reserved, or else undoes that.
int enqueue(const Job& job, const SnapshotFiles& code, bool continues, Console& console,
            const std::function<fs::path(FileTransaction&)>& take_folder) {
  const fs::path series = fs::absolute("runs") / job.name;
  FileTransaction parents;
  FileTransaction changes;
  fs::path run;
  SbatchResult queued;
  try {
    parents.expect(job.output.empty() ? series : job.output);
    run = take_folder(changes);
    if (!code.empty()) {
      changes.set_aside(Snapshot::in(run).folder());
      Snapshot::in(run).store(code);
    }
    queued = sbatch(job, run);
  } catch (...) {
    changes.undo();
    if (job.output.empty()) RunFolder::relink_latest(series);
    parents.undo();
    throw;
  }
  changes.keep();
  const std::string& id = queued.submission.id;
  const fs::path folder = display_path(run);
  if (!queued.remarks.empty()) console.print(queued.remarks + "\n");
  console.print(fmt::format(
      "Queued as Slurm job {}, which {} the run in {}.\n`gpurun status` shows its progress, and "
      "`gpurun stop {}` ends it.\n",
      id, continues ? "continues" : "starts", escape(folder.string()),
      escape(shell_quote(folder.string()))));
  console.flush(std::chrono::seconds(1));
  print_result(fmt::format("{}\n{}\n", folder.string(), id));
  write_atomically(SlurmFiles(run).submission, submission_json(queued.submission));
  return 0;
}

int submit_sweep(const Job& written, const SubmitArguments& arguments, Console& console) {
  const auto sweep = std::make_shared<Sweep>(*written.sweep);
  for (SweepTrial& trial : sweep->trials) trial.job = job_for_slurm(trial.job);
  Job job = job_for_slurm(written);
  job.sweep = sweep;
  check_sweep_output(job, arguments.run.mode);
  check_setup(job);
  if (!arguments.dry_run) require_sbatch();
  Mirror mirror(job, console);

  SweepPreparation prepared = check_trials(job, arguments.run.mode, console);
  std::optional<SweepFolder> earlier = arguments.dry_run
                                           ? find_earlier_sweep(prepared.sweep, arguments.run.mode)
                                           : mirror.find_sweep(prepared.sweep, arguments.run.mode);
  for (const Notice& warning : mirror.take_warnings()) console.warn(warning);
  const fs::path run = earlier ? earlier->folder.path() : RunFolder::next(job.name, job.output);
  if (earlier && !earlier->has_work()) {
    console.print(earlier->describe_lack_of_work());
    return earlier->record.count("failed") > 0 ? 1 : 0;
  }
  const std::string script = batch_script(job, run, this_program());
  const SnapshotFiles code = capture_code(job, prepared.warnings);
  for (const Notice& warning : prepared.warnings) console.warn(warning);
  for (const Notice& warning : slurm_warnings(written)) console.warn(warning);
  if (arguments.dry_run) {
    print_result(script);
    return 0;
  }
  if (!earlier) console.print(why_not_resumed(prepared.sweep, arguments.run.mode));
  const bool continues = earlier.has_value();
  return enqueue(job, code, continues, console, [&](FileTransaction& changes) {
    return reserve(job, prepared.sweep, std::move(earlier), changes);
  });
}

}  // namespace

int requeue_command(const std::vector<std::string>& words, Console& console) {
  if (words.size() != 2 || (words[0] != "start" && words[0] != "limit")) {
    throw Error({.fault = Fault::invalid_job,
                 .cause = "`gpurun may-requeue` is for the script of `gpurun submit`",
                 .remedy = "see `gpurun --help`"});
  }
  const std::string refusal =
      check_requeue(words[1], words[0] == "start" ? RequeueEvent::start : RequeueEvent::time_limit);
  if (refusal.empty()) return 0;
  console.print(fmt::format("gpurun: {}\n", refusal));
  return kNoRequeue;
}

int submit_command(const SubmitArguments& arguments, Console& console) {
  const RunMode mode = arguments.run.mode;
  const Job written = load_run(arguments.run);
  if (written.sweep) return submit_sweep(written, arguments, console);
  Job job = job_for_slurm(written);
  check_output(job, mode);
  check_setup(job);
  if (!arguments.dry_run) require_sbatch();
  Mirror mirror(job, console);

  std::vector<Notice> warnings;
  const RunRecord record = resolve_job(job, mode, warnings, console);
  std::optional<EarlierRun> earlier =
      arguments.dry_run ? find_earlier_run(job, record, mode) : mirror.find_run(record, mode);
  for (const Notice& warning : mirror.take_warnings()) console.warn(warning);
  if (earlier && earlier->is_over()) return report_ended_run(*earlier, console);

  const fs::path run = earlier ? earlier->folder.path() : RunFolder::next(job.name, job.output);
  const std::string script = batch_script(job, run, this_program());
  const SnapshotFiles code = capture_code(job, warnings);
  for (const Notice& warning : warnings) console.warn(warning);
  for (const Notice& warning : slurm_warnings(written)) console.warn(warning);
  if (arguments.dry_run) {
    print_result(script);
    return 0;
  }
  if (!earlier && mode != RunMode::fresh) {
    const std::string reason = why_not_resumed(job, record);
    if (!reason.empty()) console.print(reason + "\n");
  }

  const bool continues = earlier.has_value();
  return enqueue(job, code, continues, console, [&](FileTransaction& changes) {
    return reserve(job, record, std::move(earlier), changes);
  });
}

}  // namespace gpurun
