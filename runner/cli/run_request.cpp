#include "runner/cli/run_request.h"

#include <fmt/core.h>

#include <utility>

#include "common/core/error.h"
#include "runner/runs/code_snapshot.h"

namespace gpurun {

void pin_weights(Job& job) {
  std::filesystem::path& weights = job.experiment.model.weights;
  std::error_code error;
  if (const std::filesystem::path real = std::filesystem::canonical(weights, error); !error)
    weights = real;
}

Job load_run(const RunArguments& arguments) {
  Job job = load_job(arguments.job.file, arguments.job.sets);
  if (!arguments.output.empty()) job.output = std::filesystem::absolute(arguments.output);
  pin_weights(job);
  attach_snapshot(job, arguments.job.file);
  return job;
}

void refuse_command(const Job& job, std::string_view what, std::string remedy) {
  throw Error({Fault::invalid_job, job.experiment.places.of("command"),
               fmt::format("{} is for the built-in trainer, and this job runs a `command`", what),
               std::move(remedy)});
}

}  // namespace gpurun
