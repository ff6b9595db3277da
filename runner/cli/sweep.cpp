#include "runner/cli/sweep.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <memory>
#include <utility>

#include "common/core/files.h"
#include "runner/cli/run_request.h"
#include "runner/lease/lessee.h"
#include "runner/mirror/mirror.h"
#include "runner/plan/memory_fit.h"
#include "runner/runs/code_snapshot.h"
#include "runner/runs/resume.h"
#include "runner/sweep/dispatcher.h"
#include "runner/sweep/sweep_text.h"
#include "runner/sweep/trial_results.h"
#include "runner/workload/command_check.h"
#include "runner/workload/notify.h"
#include "runner/workload/prepare_data.h"
#include "runner/workload/survey.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

/// A trial's processes, beside what its workers plan for.
constexpr std::int64_t kProcessBytes = std::int64_t{64} << 20;

/// It also pins the job's pretrained model, so that all trials have one commit.
void check_training(Job& job, Console& console, bool quiet, SweepPreparation& all) {
  const TrainingSetup setup = prepare_training_setup(job, console, quiet, all.rules);
  job.experiment.model.pretrained = setup.experiment.model.pretrained;
  all.sweep.trials.back().experiment = record_of(setup);
  for (const Notice& warning : setup.warnings) {
    if (std::ranges::count(all.warnings, warning) == 0) all.warnings.push_back(warning);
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
      problems.back().cause += fmt::format(" (with {})", describe_values(record, record.trials[i]));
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

/// The job with the commits that the trials of an earlier sweep had, if that changes any.
std::optional<Job> pinned_as_in(const fs::path& folder, Job job) {
  const auto sweep = std::make_shared<Sweep>(*job.sweep);
  bool any = false;
  std::error_code absent;
  for (const fs::directory_entry& run : fs::directory_iterator(folder, absent)) {
    for (SweepTrial& trial : sweep->trials) any |= pin_as_in(run.path(), trial.job);
  }
  job.sweep = sweep;
  return any ? std::optional(job) : std::nullopt;
}

/// How many trials the devices are divided among. One that resumes keeps the share that it had.
std::int64_t trials_to_place(const SweepRecord& record) {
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
  return plan_slots(job, hardware, trials, prepared.bytes_each);
}

SweepPreparation check_trials_by(PreprocessingRules rules, const Job& job, Console& console,
                                 bool quiet) {
  const auto sweep = std::make_shared<Sweep>(*job.sweep);
  SweepPreparation all{.sweep = {.name = job.name, .output = job.output, .keys = sweep->keys},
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
  all.sweep.job = job_to_store({.sweep = sweep});
  return all;
}

}  // namespace

SweepPreparation check_trials(const Job& job, RunMode mode, Console& console, bool quiet) {
  const std::vector<fs::path> sweeps = sweeps_to_consider(job.name, mode);
  for (const fs::path& folder : job.output.empty() ? sweeps : std::vector{job.output}) {
    const std::optional<Job> pinned =
        mode == RunMode::fresh ? std::nullopt : pinned_as_in(folder, job);
    if (!pinned) continue;
    SweepPreparation prepared =
        check_trials_by(PreprocessingRules::current, *pinned, console, quiet);
    if (!would_resume(folder, prepared.sweep, job.output.empty() ? mode : RunMode::resume))
      continue;
    if (!quiet) say_that_the_commit_stays(console);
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
  for (const auto& [path, text, readers] : files_of(prepared.sweep, *place)) {
    fs::create_directories(path.parent_path());
    write_atomically(path, text, readers);
  }
  if (!code.empty()) Snapshot::in(place->folder.path()).store(code);
  open_logs(job, place->folder.path(), console);
  SweepReporter reporter(*place, plan, prepared.warnings,
                         {.by_loss = losses_compare(*job.sweep),
                          .metric = common_metric(*job.sweep),
                          .quiet = arguments.quiet,
                          .command = request.invocation,
                          .more_warnings = [&] { return mirror.take_warnings(); }},
                         console);
  SweepContext dispatch{job, prepared.sweep, plan, *place, *signals, reporter};
  if (arguments.verbose) dispatch.options.emplace_back("--verbose");
  if (arguments.profile) dispatch.options.emplace_back("--profile");
  mirror.follow(place->folder, arguments.quiet);
  if (request.detach) request.detach(place->folder.path(), trials > 0);
  const int signal = dispatch_trials(dispatch);
  const int exit_code = reporter.conclude(signal);
  mirror.finish(*signals, signal);
  signals.reset();
  if (trials > 0)
    notify(job, {place->folder.path(), place->record.status, exit_code, mirror.status()}, console);
  return exit_code;
}

int plan_sweep(const Job& job, bool json, Console& console) {
  const SweepPreparation prepared = check_trials(job, RunMode::usual, console);
  const SweepPlan plan = plan_devices(job, prepared, std::ssize(prepared.sweep.trials), console);
  const SweepRecord record = new_record(prepared.sweep);
  print_result(json ? sweep_plan_json(plan, record, prepared.warnings)
                    : describe_slots(plan, record.trials.size()) + describe_trials(record));
  for (const Notice& warning : prepared.warnings) console.warn(warning);
  return 0;
}

}  // namespace gpurun
