#include "runner/workload/prepare_data.h"

#include <algorithm>

#include "runner/devices/topology.h"
#include "runner/report/preparation_view.h"
#include "runner/runs/resume.h"

namespace gpurun {

PreparationContext preparation_context(const Job& job) {
  const ResourcesSpec& resources = job.resources;
  std::int64_t threads = usable_threads();
  if (resources.threads)
    threads = std::min(threads, *resources.threads * resources.workers.value_or(1));
  return {.threads = static_cast<int>(threads), .output = job.output};
}

TrainingSetup prepare_training_setup(const Job& job, Console& console, bool quiet,
                                     PreprocessingRules rules) {
  PreparationView view(console);
  PreparationContext context = preparation_context(job);
  context.announce = [&](const Notice& notice) { console.print(notice.message + "\n"); };
  if (!quiet) context.progressed = [&](const PreparationProgress& now) { view.progressed(now); };
  return make_training_setup(job.experiment, context, rules);
}

TrainingSetup prepare_to_run(const Job& job, RunMode mode, Console& console, bool quiet) {
  return prepare_by_stored_rules(
      job.output, runs_to_consider(job, mode),
      [&](PreprocessingRules rules) { return prepare_training_setup(job, console, quiet, rules); },
      [&](const std::filesystem::path& folder, const TrainingSetup& setup) {
        return would_resume(folder, record_of(setup), mode);
      });
}

}  // namespace gpurun
