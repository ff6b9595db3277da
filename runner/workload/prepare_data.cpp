#include "runner/workload/prepare_data.h"

#include <algorithm>

#include "runner/devices/topology.h"
#include "runner/report/preparation_view.h"
#include "runner/runs/resume.h"
#include "runner/runs/stored_summary.h"

namespace gpurun {
namespace {

/// The job as an unfinished run began it, if the branch of its pretrained model has moved since.
std::optional<Job> at_earlier_commit(Job job, const TrainingSetup& now,
                                     const std::filesystem::path& run, RunMode mode) {
  std::string& source = job.experiment.model.pretrained;
  const std::string& pinned = now.experiment.model.pretrained;
  if (source == pinned) return std::nullopt;
  source = try_read_record(run).value_or(RunRecord{}).experiment.model.pretrained;
  const bool moved = source != pinned && source.starts_with(pinned.substr(0, pinned.find('@') + 1));
  if (!moved || (mode != RunMode::resume && read_summary(run).status == "finished"))
    return std::nullopt;
  return job;
}

}  // namespace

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
  return make_training_setup(job.experiment, context, rules, job.env);
}

TrainingSetup prepare_to_run(const Job& job, RunMode mode, Console& console, bool quiet) {
  std::vector<std::filesystem::path> runs = runs_to_consider(job, mode);
  TrainingSetup newest = prepare_by_stored_rules(
      job.output, runs,
      [&](PreprocessingRules rules) { return prepare_training_setup(job, console, quiet, rules); },
      [&](const std::filesystem::path& folder, const TrainingSetup& setup) {
        return would_resume(folder, record_of(setup), mode);
      });
  if (!job.output.empty()) runs.assign(mode == RunMode::fresh ? 0 : 1, job.output);
  for (const std::filesystem::path& folder : runs) {
    const std::optional<Job> earlier = at_earlier_commit(job, newest, folder, mode);
    if (!earlier) continue;
    TrainingSetup setup = prepare_training_setup(*earlier, console, quiet);
    if (would_resume(folder, record_of(setup), mode)) return setup;
  }
  return newest;
}

}  // namespace gpurun
