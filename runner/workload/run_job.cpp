#include "runner/workload/run_job.h"

#include <csignal>
#include <utility>

#include "runner/report/run_footer.h"
#include "runner/supervise/failed_gpus.h"
#include "runner/supervise/next_fallback.h"
#include "runner/supervise/restart_policy.h"
#include "runner/supervise/stop_signals.h"
#include "runner/workload/survey.h"
#include "runner/workload/workload.h"

namespace gpurun {
namespace {

/// From here on `gpurun stop` finds the run live, so only an older request is dropped.
void lock_earlier_run(RunContext& run, const std::filesystem::path& runs) {
  run.earlier = find_earlier_run(run.job, run.record, run.request.mode, runs);
  if (run.earlier && !run.earlier->is_over()) clear_leftovers(run.earlier->folder);
}

/// Brings the hardware up to date with the cluster's present agents.
void survey_hosts(RunContext& run, Workload& workload, bool test_gpus) {
  Cluster& cluster = run.cluster();
  // The trainer asks for the first survey itself, to prepare its data meanwhile.
  if (test_gpus && !cluster.is_surveying()) cluster.request_survey(workload.survey_request());
  workload.send_inputs();
  cluster.update(run.hardware);
}

/// Readies the attempt that follows a failed one, with new agents. `fallback` is the hardware that
/// is left, if the failure has ruled some out. May throw `Stopped`.
void recover(RunContext& run, Workload& workload, const SignalQueue& signals,
             const AttemptResult& failed, const std::optional<Hardware>& fallback) {
  if (failed.loss != AttemptResult::Loss::none) {
    run.cluster().lose(failed.failure.front(), failed.loss == AttemptResult::Loss::lasting);
  }
  if (fallback) run.hardware = *fallback;
  const Hardware before = run.hardware;
  run.cluster().reconnect(
      [&] { throw_if_stopped(signals, [&](int signal) { return workload.passes_on(signal); }); });
  const bool test_gpus = !fallback && !workload.plan().gpus().empty();
  survey_hosts(run, workload, test_gpus);
  if (test_gpus) exclude_failed_gpus(run.hardware, before, workload.plan(), failed);
  workload.replan(signals);
}

/// Starts one group of workers after another, until one comes to an end that another would not
/// mend.
AttemptResult make_attempts(RunContext& run, Workload& workload, RunReporter& reporter,
                            const SignalQueue& signals) {
  RestartPolicy policy(run.job.recovery.restarts);
  while (true) {
    AttemptResult result = workload.attempt(signals);
    // A fallback before the first step gives something up, so it needs no limit of its own.
    const std::optional<Hardware> fallback = next_fallback(run.hardware, workload.plan(), result);
    result.failure = name_devices(workload.plan(), result);
    if (!fallback && !policy.allows(result, workload.checkpoint_step())) return result;

    workload.reload();
    if (!fallback) reporter.restarting(result.failure.front());
    try {
      recover(run, workload, signals, result, fallback);
    } catch (const Stopped& stopped) {
      result.signal = stopped.signal;
      return result;
    }
  }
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
  const std::filesystem::path runs = request.launch ? request.launch->runs : "runs";
  RunContext run{.job = std::move(job), .request = request, .console = console};
  const auto workload = run.job.is_command() ? command_workload(run) : trainer_workload(run);

  run.record = workload->prepare();
  if (!request.launch) lock_earlier_run(run, runs);
  if (run.earlier && run.earlier->is_over()) return report_ended_run(*run.earlier, console);

  // Everything that can refuse the job comes before its folder is made.
  survey_hosts(run, *workload, run.job.resources.device != ResourcesSpec::Device::cpu);
  workload->make_plan();
  // The folder of a `gpurun launch` is named after its node's rank, which comes with the plan.
  if (request.launch) lock_earlier_run(run, runs);

  std::optional<SignalQueue> signals(std::in_place, workload->signals());
  if (!run.earlier) {
    run.new_folder = RunFolder::create(run.job.name, run.job.output, runs);
    clear_leftovers(*run.new_folder);
  }
  RunReporter& reporter = workload->open_folder();

  AttemptResult result;
  try {
    result = make_attempts(run, *workload, reporter, *signals);
  } catch (const Error& error) {
    result = {.failure = error.diagnoses()};
  }
  reporter.record(std::move(result));
  signals.reset();                // Ctrl-C must be able to end the wait for a reader of the output.
  std::signal(SIGUSR1, SIG_IGN);  // Slurm's warning has nothing left to stop.
  return reporter.print_footer();
}

}  // namespace gpurun
