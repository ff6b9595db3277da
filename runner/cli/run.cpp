
#include <cerrno>
#include <optional>
#include <utility>

#include "common/core/stopwatch.h"
#include "common/text/shell_quote.h"
#include "runner/cli/commands.h"
#include "runner/cli/run_request.h"
#include "runner/cli/sweep.h"
#include "runner/job/command_secrets.h"
#include "runner/launch/executables.h"
#include "runner/runs/checkpoint_folder.h"
#include "runner/runs/earlier_run.h"
#include "runner/workload/attempts.h"
#include "runner/workload/device_benchmark.h"
#include "runner/workload/preparation.h"
#include "runner/workload/program_run.h"
#include "runner/workload/recall.h"

namespace gpurun {
namespace {

Verbosity verbosity_of(const RunArguments& arguments) {
  if (arguments.quiet) return Verbosity::quiet;
  return arguments.verbose ? Verbosity::verbose : Verbosity::normal;
}

/// The command that runs this job, to be typed where this one was.
std::string command_for(const JobArguments& job) {
  std::string command =
      shell_quote(::program_invocation_name) + " run " + shell_quote(job.file.string());
  // It is printed, and so may land in a log.
  for (const std::string& set : masked_words(job.sets)) command += " --set " + shell_quote(set);
  return command;
}

int run_own_program(const Job& job, const RunArguments& arguments, Console& console) {
  if (arguments.profile) refuse_command(job, "--profile", "use your framework's own profiler");
  return run_program(
      job,
      {.mode = arguments.mode, .quiet = arguments.quiet, .command = command_for(arguments.job)},
      console);
}

}  // namespace

int run_command(const RunArguments& arguments, Console& console) {
  using Next = EarlierRun::Next;
  const Stopwatch began;
  const Job job = load_run(arguments);
  if (job.sweep) return run_sweep(job, arguments, command_for(arguments.job), console);
  check_output(job, arguments.mode);
  if (job.is_command()) return run_own_program(job, arguments, console);

  // Everything that can refuse the job comes before its folder is made.
  Cluster cluster(job, teller_for(console));
  auto [setup, hardware] = prepare(
      job, cluster, [&] { return prepare_to_run(job, arguments.mode, console, arguments.quiet); });
  const RunRecord record = record_of(setup);
  std::optional<EarlierRun> earlier = find_earlier_run(job, record, arguments.mode);
  if (earlier && earlier->is_over()) return recall(*earlier, console);
  std::vector<Notice> damage;
  std::optional<StoredCheckpoint> checkpoint;
  if (earlier) checkpoint = CheckpointFolder(earlier->folder.path()).load(setup, damage);
  find_trainer();
  settle_offer(job, setup, cluster, hardware, checkpoint ? &checkpoint->state : nullptr);
  const Plan plan = plan_attempt(job, setup, hardware, checkpoint);

  const SignalQueue signals(supervised_signals());
  // The model is replaced at the end, which is a loss unless the run goes on from the same weights.
  if (earlier && (earlier->next == Next::extend || !checkpoint || !damage.empty()))
    keep_result(*earlier);
  if (!earlier && arguments.mode != RunMode::fresh) {
    const std::string reason = why_passed_over(job, record);
    if (!reason.empty()) console.print(reason + "\n");
  }
  const RunFolder folder =
      earlier ? std::move(earlier->folder) : RunFolder::claim(job.name, job.output);
  clear_leftovers(folder);
  if (!earlier) write_record(folder.path(), record);

  CheckpointWriter checkpoints(folder.place(), record, job.checkpoint.keep);
  checkpoints.begin(checkpoint ? &*checkpoint : nullptr);
  RunReporter reporter({.job = job,
                        .setup = setup,
                        .folder = folder.place(),
                        .began = began,
                        .checkpoints = checkpoints,
                        .command = command_for(arguments.job)},
                       plan, console, verbosity_of(arguments));
  AttemptResult ending;
  try {
    if (earlier) {
      earlier->warnings.insert(earlier->warnings.end(), damage.begin(), damage.end());
      reporter.resuming(earlier->summary, earlier->warnings,
                        checkpoint ? *checkpoint : StoredCheckpoint{});
      // After the summary: a longer record beside a finished summary would look like an early stop.
      write_record(folder.path(), record);
    }
    ending = make_attempts(
        {job, setup, record, signals, folder.place(), checkpoints, reporter, arguments.profile},
        cluster, hardware, plan, std::move(checkpoint));
  } catch (const Error& error) {
    ending = {.failure = error.diagnoses()};
  }
  return reporter.conclude(std::move(ending));
}

}  // namespace gpurun
