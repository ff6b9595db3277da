#include "runner/cli/run_request.h"

#include <fmt/core.h>

#include <utility>

#include "runner/report/closing.h"
#include "runner/report/page/page.h"
#include "runner/report/text.h"
#include "trainer/core/units.h"

namespace gpurun {

Job load_run(const RunArguments& arguments) {
  Job job = load_job(arguments.job.file, arguments.job.sets);
  if (!arguments.output.empty()) job.output = std::filesystem::absolute(arguments.output);
  // The path may lead through the `latest` link, which this very run is about to move.
  std::filesystem::path& weights = job.experiment.model.weights;
  std::error_code error;
  const std::filesystem::path real = std::filesystem::canonical(weights, error);
  if (!error) weights = real;
  return job;
}

void refuse_command(const Job& job, std::string_view what, std::string remedy) {
  throw Error(
      Diagnosis{Fault::invalid_job, job.experiment.places.of("command"),
                fmt::format("{} is for the built-in trainer, and this job runs a `command`", what),
                std::move(remedy)});
}

int recall(const EarlierRun& run, Console& console) {
  const std::filesystem::path folder = shown(run.folder.path());
  for (const Notice& warning : run.warnings) console.warn(warning);
  if (const std::optional<Diagnosis>& error = run.summary.error) {
    console.complain(*error);
    console.print(
        fmt::format("The run in {} failed like this, and would again. Change the job, or start "
                    "anew with --fresh.\n",
                    harmless(folder.string())));
    return exit_code(error->fault);
  }
  if (run.summary.is_command) {
    console.print(fmt::format("The run in {} is finished; there is nothing to do.\n",
                              harmless(folder.string())));
    return 0;
  }
  console.print(fmt::format("The run in {} is finished, after {} steps; there is nothing to do.\n",
                            harmless(folder.string()), format_count(run.summary.steps)));
  try {
    // A run of an earlier release has none.
    if (!std::filesystem::exists(folder / "report.html")) write_page(run.folder.path());
  } catch (const Error& error) {
    console.warn({.cause = "write_failed", .message = error.what()});
  }
  print_result(describe_files(folder));
  return 0;
}

}  // namespace gpurun
