#include "runner/workload/prepare_data.h"

#include <algorithm>

#include "runner/devices/topology.h"
#include "runner/report/preparation_view.h"
#include "runner/runs/resume.h"
#include "runner/runs/stored_summary.h"
#include "trainer/layers/default_layers.h"
#include "trainer/layers/layer_schema.h"

namespace gpurun {

PreparationContext preparation_context(const Job& job) {
  const ResourcesSpec& resources = job.resources;
  std::int64_t threads = usable_threads();
  if (resources.threads)
    threads = std::min(threads, *resources.threads * resources.workers.value_or(1));
  return {
      .threads = static_cast<int>(threads), .output = job.output, .only_plans = job.only_planned};
}

TrainingSetup prepare_training_setup(const Job& job, Console& console, bool quiet,
                                     PreprocessingRules rules) {
  PreparationView view(console);
  PreparationContext context = preparation_context(job);
  context.announce = [&](const Notice& notice) { console.print(notice.message + "\n"); };
  if (!quiet) context.progressed = [&](const PreparationProgress& now) { view.progressed(now); };
  return make_training_setup(job.experiment, context, rules, job.env);
}

namespace {

bool pin_commit(const ModelSpec& earlier, std::string& source) {
  if (!earlier.pretrained.starts_with(source + '@') || source.starts_with('/')) return false;
  source = earlier.pretrained;
  return true;
}

bool pin_dense_layers(const std::vector<LayerSpec>& earlier, Experiment& now) {
  if (now.model.layers || !now.model.weights.empty() || now.data.target.empty()) return false;
  const std::vector<LayerSpec> dense = default_layers({}, now.places.of("model"));
  if (write_layers(earlier) != write_layers(dense)) return false;
  now.model.layers = dense;
  return true;
}

bool pin_early_stopping(const TrainSpec& earlier, TrainSpec& now) {
  if (!earlier.early_stopping || !now.epochs || now.open_keys.erase("early_stopping") == 0)
    return false;
  now.early_stopping = earlier.early_stopping;
  return true;
}

}  // namespace

bool pin_as_in(const std::filesystem::path& run, Job& job) {
  Experiment& now = job.experiment;
  const Experiment earlier = try_read_record(run).value_or(RunRecord{}).experiment;
  if (!now.model.pretrained.empty()) return pin_commit(earlier.model, now.model.pretrained);
  const std::vector<LayerSpec> layers = earlier.model.layers.value_or(std::vector<LayerSpec>{});
  return is_ensemble(layers) ? pin_early_stopping(earlier.train, now.train)
                             : pin_dense_layers(layers, now);
}

void say_that_the_model_stays(const Job& job, Console& console) {
  console.print(
      job.experiment.model.pretrained.empty()
          ? "The run keeps the layers and the early stopping that it was begun with; --fresh "
            "starts anew.\n"
          : "The pretrained model stays at the commit that was begun with; --fresh takes the "
            "newest.\n");
}

TrainingSetup prepare_to_run(const Job& job, RunMode mode, Console& console, bool quiet) {
  const std::vector<std::filesystem::path> runs = runs_to_consider(job, mode);
  for (const std::filesystem::path& folder : job.output.empty() ? runs : std::vector{job.output}) {
    Job pinned = job;
    if (mode == RunMode::fresh || !pin_as_in(folder, pinned)) continue;
    if (mode != RunMode::resume && job.output.empty() && read_summary(folder).status == "finished")
      continue;
    TrainingSetup setup = prepare_training_setup(
        pinned, console, quiet, stored_rules(folder).value_or(PreprocessingRules::current));
    if (!would_resume(folder, record_of(setup), job.output.empty() ? mode : RunMode::resume))
      continue;
    if (!quiet) say_that_the_model_stays(job, console);
    return setup;
  }
  return prepare_by_stored_rules(
      job.output, runs,
      [&](PreprocessingRules rules) { return prepare_training_setup(job, console, quiet, rules); },
      [&](const std::filesystem::path& folder, const TrainingSetup& setup) {
        return would_resume(folder, record_of(setup), mode);
      });
}

}  // namespace gpurun
