
#include <cerrno>
#include <optional>
#include <utility>

#include "common/text/escape.h"
#include "runner/cli/commands.h"
#include "runner/cli/detach.h"
#include "runner/cli/run_request.h"
#include "runner/cli/sweep.h"
#include "runner/job/command_secrets.h"
#include "runner/workload/run_job.h"

namespace gpurun {
namespace {

Verbosity verbosity_of(const RunArguments& arguments) {
  if (arguments.quiet) return Verbosity::quiet;
  return arguments.verbose ? Verbosity::verbose : Verbosity::normal;
}

/// The command that runs this job, to be typed where this one was.
std::string invocation_of(const JobArguments& job) {
  std::string command =
      shell_quote(::program_invocation_name) + " run " + shell_quote(job.file.string());
  // It is printed, and so may land in a log.
  for (const std::string& set : masked_words(job.sets)) command += " --set " + shell_quote(set);
  return command;
}

}  // namespace

int run_command(const RunArguments& arguments, Console& console) {
  RunRequest request{.mode = arguments.mode,
                     .verbosity = verbosity_of(arguments),
                     .profile = arguments.profile,
                     .invocation = invocation_of(arguments.job),
                     .other_gpus = arguments.other_gpus};
  Job job = load_run(arguments);
  Detacher detacher;
  if (arguments.detach) {
    if (const std::optional<int> code = detacher.fork(console)) return *code;
    request.detach = [&](const std::filesystem::path& folder, bool goes_on) {
      detacher.detach(folder, goes_on, console);
    };
  }
  if (job.sweep) return run_sweep(job, arguments, request, console);
  if (job.is_command() && arguments.profile) {
    refuse_command(job, "--profile", "use your framework's own profiler");
  }
  return run_job(std::move(job), request, console);
}

}  // namespace gpurun
