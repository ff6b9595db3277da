#include "runner/workload/run_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <utility>

#include "runner/mirror/mirror.h"
#include "runner/report/run_footer.h"
#include "runner/runs/code_snapshot.h"
#include "runner/supervise/failed_gpus.h"
#include "runner/supervise/gpu_reservation.h"
#include "runner/supervise/next_fallback.h"
#include "runner/supervise/restart_policy.h"
#include "runner/supervise/stop_signals.h"
#include "runner/workload/notify.h"
#include "runner/workload/survey.h"
#include "runner/workload/workload.h"

namespace gpurun {
namespace {

/// One run, from its job to its exit code.
class JobRun {
 public:
  JobRun(Job job, const RunRequest& request, Console& console)
      : run_{.job = std::move(job), .request = request, .console = console},
        mirror_(run_.job, console),
        workload_(run_.job.is_command() ? command_workload(run_) : trainer_workload(run_)) {}

  int run();

 private:
  [[nodiscard]] bool uses_gpus() const {
    return run_.job.resources.device != ResourcesSpec::Device::cpu;
  }
  [[nodiscard]] std::filesystem::path runs() const {
    return run_.request.launch ? run_.request.launch->runs : "runs";
  }
  void lock_earlier_run();
  void survey_hosts(bool test_gpus);
  [[nodiscard]] bool take_gpus_now();
  void open_folder(bool starts_later);
  void begin(bool waits);
  void wait_for_gpus();
  void make_plan();
  [[nodiscard]] AttemptResult make_attempts();
  void recover(const AttemptResult& ended, const std::optional<Hardware>& fallback);
  void check_signals() const {
    throw_if_stopped(*signals_, [&](int signal) { return workload_->passes_on(signal); });
  }
  void detach(bool goes_on = true) {
    if (run_.request.detach && !std::exchange(is_detached_, true)) {
      run_.request.detach(run_.folder().path(), goes_on);
    }
  }

  RunContext run_;
  Mirror mirror_;
  std::unique_ptr<Workload> workload_;
  std::optional<GpuReservation> gpus_;
  std::optional<SignalQueue> signals_;
  RunReporter* reporter_ = nullptr;
  bool is_detached_ = false;
};

int JobRun::run() {
  run_.record = workload_->prepare();
  if (!run_.request.launch) lock_earlier_run();
  if (run_.earlier && run_.earlier->is_over()) {
    run_.connected.reset();  // It needs none of the GPUs that the survey has leased.
    mirror_.catch_up(run_.earlier->folder);
    const int code = report_ended_run(*run_.earlier, run_.console);
    if (code == 0) detach(false);
    return code;
  }

  // Everything that can refuse the job comes before its folder is made.
  const bool waits = !take_gpus_now();
  waits ? workload_->forecast_plan(run_.hardware.when_idle()) : make_plan();
  // The folder of a `gpurun launch` is named after its node's rank, which comes with the plan.
  if (run_.request.launch) lock_earlier_run();

  signals_.emplace(workload_->signals());
  open_folder(waits || run_.request.detach);
  AttemptResult result;
  try {
    begin(waits);
    result = make_attempts();
  } catch (const Error& error) {
    result = {.failure = error.diagnoses()};
  } catch (const Stopped& stopped) {
    result = {.signal = stopped.signal};
  }
  run_.rejoiner.reset();
  gpus_.reset();
  run_.connected.reset();  // The next run need not wait for the rest.

  const int signal = result.signal;
  const bool is_hurried = signal == SIGINT && !result.failure.empty();  // By a second Ctrl-C.
  reporter_->record(std::move(result));
  if (!is_hurried) mirror_.finish(*signals_, signal);
  signals_.reset();               // Ctrl-C must be able to end the wait for a reader of the output.
  std::signal(SIGUSR1, SIG_IGN);  // Slurm's warning has nothing left to stop.
  const int code = reporter_->print_footer();
  const std::filesystem::path folder = run_.folder().path();
  notify(run_.job, {folder, read_summary(folder).status, code, mirror_.status()}, run_.console);
  return code;
}

/// From here on `gpurun stop` finds the run live, so only an older request is dropped.
void JobRun::lock_earlier_run() {
  run_.earlier = mirror_.find_run(run_.record, run_.request.mode, runs());
  if (run_.earlier) clear_leftovers(run_.earlier->folder);
}

/// Brings the hardware up to date with the cluster's present agents.
void JobRun::survey_hosts(bool test_gpus) {
  Cluster& cluster = run_.cluster();
  // The trainer asks for the first survey itself, to prepare its data meanwhile.
  if (test_gpus && !cluster.is_surveying()) cluster.request_survey(workload_->survey_request());
  workload_->send_inputs();
  cluster.update(run_.hardware);
}

bool JobRun::take_gpus_now() {
  const std::optional<LaunchOptions>& launch = run_.request.launch;
  const bool is_one_of_several = launch && launch->rendezvous;
  if (is_one_of_several) {
    run_.cluster().share_leases_of(
        fmt::format("{}:{}", launch->rendezvous->host, launch->rendezvous->port));
  }
  survey_hosts(uses_gpus());
  if (!uses_gpus()) return true;
  gpus_.emplace(run_.job, run_.cluster(), run_.hardware,
                GpuReservation::Hooks{
                    .survey = [&] { run_.cluster().request_survey(workload_->survey_request()); },
                    .judge = [&](Hardware& hardware) { workload_->judge_gpus(hardware); }});
  if (gpus_->try_to_take()) return true;
  if (!is_one_of_several) return false;
  // The other nodes hold their GPUs meanwhile, so two such jobs could wait for each other.
  throw Error(
      {.fault = Fault::missing_resource,
       .where = "--nnodes",
       .cause = "a node of several does not wait, and this one lacks " + gpus_->waiting_for(),
       .remedy = "start it when they are free, or use a job file with resources.hosts, "
                 "which waits for all hosts together"});
}

void JobRun::open_folder(bool starts_later) {
  Job& job = run_.job;
  std::vector<Notice> warnings;
  const SnapshotFiles code = starts_later ? capture_code(job, warnings) : SnapshotFiles{};
  if (!run_.earlier) {
    run_.new_folder = RunFolder::create(job.name, job.output, runs());
    clear_leftovers(*run_.new_folder);
  }
  if (!code.empty()) {
    const Snapshot snapshot = Snapshot::in(run_.folder().path());
    snapshot.store(code);
    job.command.snapshot = snapshot.folder();
  }
  run_.on_tick = [this] {
    for (const Notice& warning : mirror_.take_warnings()) reporter_->warn(warning);
    if (run_.rejoiner) run_.rejoiner->tick();
  };
  reporter_ = &workload_->open_folder();
  open_logs(job, run_.folder().path(), run_.console);
  for (const Notice& warning : warnings) reporter_->warn(warning);
  mirror_.follow(run_.folder(), run_.request.verbosity == Verbosity::quiet);
  run_.on_tick();
}

void JobRun::begin(bool waits) {
  if (waits) {
    wait_for_gpus();
    make_plan();
  }
  reporter_->print_plan();
  detach();
}

void JobRun::wait_for_gpus() {
  gpus_->wait([&] {
    reporter_->waiting(gpus_->waiting_for());
    detach();
    reporter_->tick();
    check_signals();
  });
  reporter_->waiting("");
}

void JobRun::make_plan() {
  // From here on a trial is confined to the GPUs that it has got.
  if (GpuChoice& choice = run_.job.resources.gpus; !run_.request.other_gpus.empty()) {
    const std::vector<Gpu>& gpus = run_.hardware.hosts.front().survey.gpus;
    std::ranges::stable_partition(choice.listed, [&](const std::string& entry) {
      return std::ranges::any_of(
          gpus, [&](const Gpu& gpu) { return gpu.held && names_gpu(entry, gpu.index, gpu.uuid); });
    });
    choice.listed.resize(choice.listed.size() - run_.request.other_gpus.size());
    choice.count.reset();
  }
  workload_->make_plan(signals_ ? &*signals_ : nullptr);
}

/// Starts one group of workers after another, until one comes to an end that another would not
/// mend.
AttemptResult JobRun::make_attempts() {
  RestartPolicy policy(run_.job.recovery.restarts);
  Rejoiner& rejoiner = run_.rejoiner.emplace(run_.job, run_.cluster(), run_.hardware);
  while (true) {
    if (gpus_) gpus_->keep(workload_->planned_gpus());
    rejoiner.begin_attempt(workload_->planned_gpus(), workload_->survey_request());
    AttemptResult result = workload_->attempt(*signals_);
    std::optional<Hardware> fallback;
    if (result.regroup.empty()) {
      // A fallback before the first step gives something up, so it needs no limit of its own.
      fallback = next_fallback(run_.hardware, workload_->plan(), result);
      result.failure = name_devices(workload_->plan(), result);
      if (!fallback && !policy.allows(result, workload_->checkpoint_step())) return result;
    }

    workload_->reload();
    if (!fallback && result.regroup.empty()) reporter_->restarting(result.failure.front());
    try {
      recover(result, fallback);
    } catch (const Stopped& stopped) {
      result.signal = stopped.signal;
      return result;
    }
  }
}

/// Readies the attempt that follows one that has not finished. `fallback` is the hardware that is
/// left, if a failure has ruled some out. May throw `Stopped`.
void JobRun::recover(const AttemptResult& ended, const std::optional<Hardware>& fallback) {
  if (fallback) run_.hardware = *fallback;
  const std::set<std::string> growing = run_.rejoiner->readmit();
  if (ended.loss != AttemptResult::Loss::none) {
    run_.cluster().lose(ended.failure.front(), ended.loss == AttemptResult::Loss::lasting);
  }
  const Hardware before = run_.hardware;
  run_.cluster().reconnect([&] { check_signals(); });

  const bool had_gpus = !workload_->planned_gpus().empty();
  const bool test_gpus = (had_gpus && !fallback) || (!growing.empty() && uses_gpus());
  survey_hosts(test_gpus);
  if (test_gpus) exclude_failed_gpus(run_.hardware, before, workload_->plan(), ended);
  if ((had_gpus || test_gpus) && !gpus_->try_to_take(growing)) wait_for_gpus();
  if (const std::string news = run_.rejoiner->confirm(); !news.empty()) reporter_->rejoining(news);
  workload_->replan(*signals_);
}

}  // namespace

Cluster& RunContext::cluster() {
  if (!connected) {
    connected.emplace(job, line_printer(console),
                      request.launch ? this_host_alone() : list_hosts_of(job));
  }
  return *connected;
}

int run_job(Job job, const RunRequest& request, Console& console) {
  check_output(job, request.mode);
  check_notify(job);
  if (GpuChoice& choice = job.resources.gpus; !request.other_gpus.empty()) {
    choice.count = std::ssize(choice.listed);
    choice.listed.insert(choice.listed.end(), request.other_gpus.begin(), request.other_gpus.end());
  }
  return JobRun(std::move(job), request, console).run();
}

}  // namespace gpurun
