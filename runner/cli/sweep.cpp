#include "runner/cli/sweep.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <limits>
#include <memory>
#include <utility>

#include "common/core/files.h"
#include "runner/cli/run_request.h"
#include "runner/lease/lessee.h"
#include "runner/mirror/mirror.h"
#include "runner/plan/memory_fit.h"
#include "runner/predict/fold_average.h"
#include "runner/report/run_header.h"
#include "runner/report/summary.h"
#include "runner/runs/code_snapshot.h"
#include "runner/runs/resume.h"
#include "runner/runs/stop_request.h"
#include "runner/runs/stored_summary.h"
#include "runner/sweep/dispatcher.h"
#include "runner/sweep/sweep_text.h"
#include "runner/sweep/trial_results.h"
#include "runner/workload/command_check.h"
#include "runner/workload/notify.h"
#include "runner/workload/prepare_data.h"
#include "runner/workload/survey.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// A trial's processes, beside what its workers plan for.
constexpr std::int64_t kProcessBytes = std::int64_t{64} << 20;

/// The default model may read whole numbers as a quantity where other trials read classes, and
/// their losses could not be ranked.
void require_one_task(const Job& job, const TrainingSetup& setup, SweepPreparation& all) {
  const DataSpec& data = job.experiment.data;
  const Task task = setup.dataset.target.task;
  if (data.task || data.target.empty() || data.types.contains(data.target.front())) return;
  if (all.guessed_tasks.try_emplace(data.target.front(), task).first->second == task) return;
  refuse_key(job.experiment.places.of("data.target"),
             "some trials would read the target as classes, and others as a number",
             "set `data.task` to `classification` or `regression`");
}

/// It also pins the job's pretrained model, so that all trials have one commit.
void check_training(Job& job, Console& console, bool quiet, SweepPreparation& all) {
  const TrainingSetup setup = prepare_training_setup(job, console, quiet, all.rules);
  require_one_task(job, setup, all);
  job.experiment.model.pretrained = setup.experiment.model.pretrained;
  all.sweep.trials.back().experiment = record_of(setup);
  for (const Notice& warning : setup.warnings) {
    const auto is_alike = [&](const Notice& told) {
      return all.first_fold ? told.cause == warning.cause : told == warning;
    };
    if (std::ranges::none_of(all.warnings, is_alike)) all.warnings.push_back(warning);
  }
  if (all.sweep.of_folds) {
    if (!all.first_fold) all.first_fold = setup;
    all.fold_data.push_back(setup.dataset);
  }
  const MemoryLimit limit = memory_limit(job.resources, std::numeric_limits<std::int64_t>::max());
  const MemoryFit fit = fit_memory(setup, {.share = setup.batch_rows, .threads = 1}, limit);
  all.bytes_each =
      std::max(all.bytes_each, (fit.bytes + kProcessBytes) * job.resources.workers.value_or(1));
}

/// What is wrong with some trials only names the first of them.
void refuse_trials(const std::vector<std::vector<Diagnosis>>& by_trial, const CheckedSweep& sweep) {
  const SweepRecord record = new_record(sweep);
  std::vector<Diagnosis> seen;
  std::vector<Diagnosis> problems;
  for (std::size_t i = 0; i < by_trial.size(); ++i) {
    for (const Diagnosis& problem : by_trial[i]) {
      const auto has_it = [&](const std::vector<Diagnosis>& list) {
        return std::ranges::any_of(list, [&](const Diagnosis& other) {
          return other.where == problem.where && other.cause == problem.cause;
        });
      };
      if (has_it(seen)) continue;
      seen.push_back(problem);
      problems.push_back(problem);
      if (std::ranges::all_of(by_trial, has_it)) continue;
      const TrialRecord& trial = record.trials[i];
      problems.back().cause += trial.is_fold
                                   ? fmt::format(" (in {})", trial.title())
                                   : fmt::format(" (with {})", describe_values(record, trial));
    }
  }
  if (!problems.empty()) throw Error(std::move(problems));
}

/// Has the hosts look for each program, folder and variable that the trials need.
void check_programs(const Sweep& sweep, Cluster& cluster, const Hardware& hardware) {
  for (const SweepTrial& trial : sweep.trials) {
    // Whether there are devices for it is for `plan_slots` to say.
    Job job = trial.job;
    job.resources = {.device = ResourcesSpec::Device::cpu,
                     .hosts = job.resources.hosts,
                     .network = job.resources.network};
    static_cast<void>(check_command(job, cluster, hardware));
  }
}

/// The job with the models that the trials of an earlier sweep had, if that changes any.
std::optional<Job> pinned_as_in(const fs::path& folder, Job job) {
  const auto sweep = std::make_shared<Sweep>(*job.sweep);
  bool any = false;
  std::error_code absent;
  for (const fs::directory_entry& run : fs::directory_iterator(folder, absent)) {
    for (SweepTrial& trial : sweep->trials) any |= pin_as_in(first_run_of(run.path()), trial.job);
  }
  job.sweep = sweep;
  return any ? std::optional(job) : std::nullopt;
}

/// How many trials the devices are divided among. One that resumes keeps the share that it had.
std::int64_t trials_to_place(const SweepRecord& record) {
  // A fold's threads, and so its last bits, must not depend on which others have finished.
  if (record.of_folds() && record.count("waiting") > 0) return std::ssize(record.trials);
  const auto resumes = [](const TrialRecord& trial) {
    return trial.status == "waiting" && trial.steps > 0;
  };
  return std::max<std::int64_t>(record.count("waiting"), std::ranges::any_of(record.trials, resumes)
                                                             ? std::ssize(record.slots)
                                                             : 0);
}

/// The agents that survey the hosts are gone before any trial starts its own.
SweepPlan plan_devices(const Job& job, const SweepPreparation& prepared, std::int64_t trials,
                       Console& console) {
  Job one = job;
  one.resources.workers = job.resources.workers.value_or(1);
  one.resources.per_gpu = false;
  Cluster cluster(one, line_printer(console));
  cluster.only_test();
  Hardware hardware;
  if (job.is_command()) {
    survey_for_command(one, cluster, hardware);
    check_programs(*job.sweep, cluster, hardware);
  } else {
    hardware = prepare_all_hosts(one, cluster, [&] {
                 return prepare_training_setup(one, console, true, prepared.rules);
               }).hardware;
  }
  // It is the trials that wait. One that a program has filled gets no slot while there are others.
  const auto has_usable_gpu = [](const HostHardware& host) {
    return std::ranges::any_of(host.survey.gpus, &Gpu::usable);
  };
  if (job.resources.wait != std::chrono::seconds(0) && !is_in_slurm_job() &&
      std::ranges::none_of(hardware.hosts, has_usable_gpu)) {
    hardware = hardware.when_idle();
  }
  // The folds of a sweep's trial share that trial's slot.
  return plan_slots(job, hardware, is_trial_folder(job.output) ? 1 : trials, prepared.bytes_each);
}

SweepPreparation check_trials_by(PreprocessingRules rules, const Job& job, Console& console,
                                 bool quiet) {
  const auto sweep = std::make_shared<Sweep>(*job.sweep);
  SweepPreparation all{.sweep = {.name = job.name,
                                 .output = job.output,
                                 .keys = sweep->keys,
                                 .of_folds = sweep->of_folds},
                       .rules = rules};
  std::vector<std::vector<Diagnosis>> problems;
  for (SweepTrial& trial : sweep->trials) {
    pin_weights(trial.job);
    CheckedTrial& checked = all.sweep.trials.emplace_back();
    for (std::size_t i = 0; i < sweep->keys.size(); ++i) {
      if (!trial.values[i].empty()) checked.values[sweep->keys[i]] = trial.values[i];
    }
    problems.emplace_back();
    try {
      if (trial.job.is_command()) {
        checked.experiment.program = command_record_of(trial.job);
      } else {
        check_training(trial.job, console, quiet, all);
      }
    } catch (const Error& error) {
      problems.back() = error.diagnoses();
    }
    Job silent = trial.job;  // It is the sweep's end that is told of.
    silent.notify.clear();
    checked.job = job_to_store(silent);
  }
  refuse_trials(problems, all.sweep);
  Job whole = sweep->trials.front().job;
  whole.sweep = sweep;
  all.sweep.job = job_to_store(whole);
  if (const auto rare = sweep->of_folds ? check_classes_of_folds(all.fold_data) : std::nullopt)
    all.warnings.push_back(*rare);
  return all;
}

/// Makes the average of folds that have all finished. Returns the signal that stopped that, or 0.
int finish_folds(const SweepContext& sweep, const SweepPreparation& prepared, Console& console) {
  int signal = 0;
  const auto is_stopped = [&] {
    for (const int taken : sweep.signals.take()) {
      if (taken == SIGTSTP) SignalQueue::raise_with_default_action(SIGTSTP);
      if (taken != SIGTSTP && taken != SIGCHLD) signal = taken;
    }
    if (take_stop_request(sweep.place.folder.path())) signal = SIGTERM;
    return signal != 0;
  };
  sweep.reporter.averaging();
  try {
    if (const std::optional<AverageScores> scores =
            average_folds({sweep.job, sweep.place.folder.path(), sweep.place.record,
                           prepared.fold_data, !sweep.plan.reason.empty(), is_stopped},
                          console)) {
      sweep.reporter.averaged(scores->outcome, scores->warnings);
    }
  } catch (const Error& error) {
    sweep.reporter.cannot_average(error.diagnoses().front());
  }
  return signal;
}

std::string describe_first_fold(const SweepPreparation& prepared) {
  if (!prepared.first_fold) return "";
  return fmt::format("The first of {} folds, each of which fits its own preprocessing:\n{}",
                     prepared.fold_data.size(), describe_setup(*prepared.first_fold));
}

}  // namespace

SweepPreparation check_trials(const Job& job, RunMode mode, Console& console, bool quiet) {
  const std::vector<fs::path> sweeps = sweeps_to_consider(job.name, mode);
  for (const fs::path& folder : job.output.empty() ? sweeps : std::vector{job.output}) {
    const std::optional<Job> pinned =
        mode == RunMode::fresh ? std::nullopt : pinned_as_in(folder, job);
    if (!pinned) continue;
    SweepPreparation prepared = check_trials_by(
        stored_rules(folder).value_or(PreprocessingRules::current), *pinned, console, quiet);
    if (!would_resume(folder, prepared.sweep, job.output.empty() ? mode : RunMode::resume))
      continue;
    if (!quiet) say_that_the_model_stays(job, console);
    return prepared;
  }
  return prepare_by_stored_rules(
      job.output, sweeps,
      [&](PreprocessingRules rules) { return check_trials_by(rules, job, console, quiet); },
      [&](const fs::path& folder, const SweepPreparation& prepared) {
        return would_resume(folder, prepared.sweep, mode);
      });
}

void check_sweep_output(const Job& job, RunMode mode) {
  if (mode == RunMode::fresh || !is_sweep_folder(job.output)) RunFolder::check(job.output);
}

int run_sweep(const Job& job, const RunArguments& arguments, const RunRequest& request,
              Console& console) {
  if (arguments.profile && job.is_command())
    refuse_command(job, "--profile", "use your framework's own profiler");
  check_sweep_output(job, arguments.mode);
  check_notify(job);
  Mirror mirror(job, console);
  // Everything that can refuse the job comes before its folder is made.
  SweepPreparation prepared = check_trials(job, arguments.mode, console, arguments.quiet);
  std::optional<SweepFolder> place = mirror.find_sweep(prepared.sweep, arguments.mode);
  const std::int64_t trials =
      place ? trials_to_place(place->record) : std::ssize(prepared.sweep.trials);
  const SnapshotFiles code = trials == 0 ? SnapshotFiles{} : capture_code(job, prepared.warnings);
  const SweepPlan plan = trials == 0 ? SweepPlan{} : plan_devices(job, prepared, trials, console);

  std::optional<SignalQueue> signals(std::in_place, dispatched_signals(job));
  if (!place) {
    console.print(why_not_resumed(prepared.sweep, arguments.mode));
    place.emplace(RunFolder::create(job.name, job.output), new_record(prepared.sweep));
  }
  clear_leftovers(place->folder);
  if (const StoredSummary earlier = read_summary(place->folder.path());
      earlier.status == "finished" && trials > 0) {
    keep_result(place->folder.path(), earlier.steps);  // Folds are about to go on.
  }
  for (const auto& [path, text, readers] : files_of(prepared.sweep, *place)) {
    fs::create_directories(path.parent_path());
    write_atomically(path, text, readers);
  }
  if (!code.empty()) Snapshot::in(place->folder.path()).store(code);
  open_logs(job, place->folder.path(), console);
  const bool has_work = place->has_work();
  const std::optional<TrainingSetup>& first = prepared.first_fold;
  if (trials > 0 && !arguments.quiet) console.print(describe_first_fold(prepared));
  SweepReporter reporter(*place, plan, prepared.warnings,
                         {.by_loss = losses_compare(*job.sweep),
                          .metric = common_metric(*job.sweep),
                          .quiet = arguments.quiet,
                          .command = request.invocation,
                          .more_warnings = [&] { return mirror.take_warnings(); },
                          .first_fold = first ? &first->dataset : nullptr,
                          .notices = first ? first->notices : std::vector<Notice>()},
                         console);
  SweepContext dispatch{job, prepared.sweep, plan, *place, *signals, reporter};
  if (arguments.verbose) dispatch.options.emplace_back("--verbose");
  if (arguments.profile) dispatch.options.emplace_back("--profile");
  mirror.follow(place->folder, arguments.quiet);
  if (request.detach) request.detach(place->folder.path(), has_work);
  int signal = dispatch_trials(dispatch);
  if (signal == 0 && place->lacks_average()) signal = finish_folds(dispatch, prepared, console);
  const int exit_code = reporter.conclude(signal);
  mirror.finish(*signals, signal);
  signals.reset();
  if (has_work)
    notify(job, {place->folder.path(), place->record.status, exit_code, mirror.status()}, console);
  return exit_code;
}

int plan_sweep(const Job& job, bool json, Console& console) {
  const SweepPreparation prepared = check_trials(job, RunMode::usual, console);
  SweepPlan plan = plan_devices(job, prepared, std::ssize(prepared.sweep.trials), console);
  const SweepRecord record = new_record(prepared.sweep);
  if (const std::optional<TrainingSetup>& first = prepared.first_fold) {
    plan.notices.insert(plan.notices.end(), first->notices.begin(), first->notices.end());
    print_result(json ? sweep_plan_json(plan, record, prepared.warnings, plan_json(*first, {}))
                      : describe_first_fold(prepared) + describe_slots(plan, record));
  } else {
    print_result(json ? sweep_plan_json(plan, record, prepared.warnings)
                      : describe_slots(plan, record) + describe_trials(record));
  }
  for (const Notice& warning : prepared.warnings) console.warn(warning);
  return 0;
}

}  // namespace gpurun
