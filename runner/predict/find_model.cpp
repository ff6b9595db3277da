#include "runner/predict/find_model.h"

#include <fmt/core.h>

#include <optional>
#include <utility>

#include "common/core/paths.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "runner/runs/run_status.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWeightsFile = "model.safetensors";
constexpr const char* kWhatAModelIs =
    "MODEL comes first, and is a run folder such as runs/NAME/latest, or its model.safetensors; "
    "`gpurun status` lists the runs";

void refuse_other_kinds(const fs::path& file) {
  const fs::path ending = file.extension();
  if (ending == ".yaml" || ending == ".yml") {
    refuse_data(file.string(), "this is a job file, not a trained model", kWhatAModelIs);
  }
  if (ending == ".csv" || ending == ".tsv" || ending == ".txt" || ending == ".npy") {
    refuse_data(file.string(), "this is data, not a trained model", kWhatAModelIs);
  }
}

void refuse_checkpoint(const fs::path& file) {
  const auto is_checkpoint = [](const fs::path& path) {
    return path.parent_path().filename() == "checkpoints" &&
           path.filename().string().starts_with("step-");
  };
  if (is_checkpoint(file) || is_checkpoint(file.parent_path())) {
    refuse_data(file.string(), "this is a checkpoint, which is only for resuming",
                "name the run's folder; `gpurun stop` makes a live run write its model");
  }
}

RunStatus newest_run(const fs::path& model) {
  const fs::path place = resolve_run_argument(model);
  if (!is_folder(place) && !is_folder("runs" / place)) {
    refuse_data(model.string(), "there is no such run folder or weights file", kWhatAModelIs);
  }
  std::optional<RunStatus> run = find_newest_run(place, place != model);
  if (!run) refuse_data(place.string(), "this folder holds no run", kWhatAModelIs);
  return std::move(*run);
}

RunStatus best_trial(const RunStatus& run, Console& console) {
  const TrialRecord* best = run.sweep->best();
  const std::string counts = describe_counts(*run.sweep);
  if (!best) {
    refuse_data(run.folder.string(), "this sweep has no best trial: " + counts,
                "wait for it, or name one trial's folder");
  }
  const fs::path folder = run.folder / best->name();
  console.print(fmt::format("The sweep's best trial is {} ({}).\n", folder.string(), counts));
  return newest_run(folder);
}

std::string describe_state(const RunStatus& run) {
  if (run.sweep) return "has yet to average its folds (" + describe_counts(*run.sweep) + ")";
  const std::string total = run.total_steps > 0 ? " of " + format_count(run.total_steps) : "";
  std::string state = "was " + run.summary.status;
  if (run.summary.status == "failed") state = "failed";
  return fmt::format("{} at step {}{}", run.live ? "is still training," : state,
                     format_count(run.summary.steps), total);
}

std::string how_to_finish(const RunStatus& run) {
  const std::string folder = shell_quote(run.folder.string());
  if (run.live && run.sweep) return "wait for it, or name the folder of a fold that has finished";
  if (run.live) {
    return fmt::format("wait for it, or have it write its weights so far with `gpurun stop {}`",
                       folder);
  }
  if (run.summary.error && would_recur(run.summary.error->fault)) {
    return "change the job and train again; the run's summary.json has the error";
  }
  return fmt::format("finish it with `gpurun {} --output {}`",
                     shell_quote((run.folder / "job.yaml").string()), folder);
}

}  // namespace

fs::path find_weights(const fs::path& model, Console& console) {
  refuse_checkpoint(model);
  if (path_exists(model) && !is_folder(model)) {
    refuse_other_kinds(model);
    return model;
  }
  const bool is_run = path_exists(model / "summary.json") || path_exists(model / "experiment.json");
  if (!is_run && path_exists(model / kWeightsFile)) return model / kWeightsFile;

  RunStatus run = newest_run(model);
  if (run.sweep && !run.sweep->of_folds()) run = best_trial(run, console);
  fs::path weights = run.folder / kWeightsFile;
  const bool finished = run.summary.status == "finished";
  if (!path_exists(weights)) {
    if (run.summary.is_command) {
      refuse_data(run.folder.string(), "this is the run of a `command`, whose model is its own",
                  "name a run of the built-in trainer");
    }
    if (finished) {
      refuse_data(weights.string(), "the run is finished, but its weights file is gone",
                  "name the file where it is now");
    }
    refuse_data(run.folder.string(),
                fmt::format("this run has no model yet: it {}", describe_state(run)),
                how_to_finish(run));
  }
  if (!finished && (run.sweep || path_exists(run.folder / "experiment.json"))) {
    console.warn({.cause = "run_unfinished",
                  .message = fmt::format("the run in {} {}, so these are not its final weights",
                                         run.folder.string(), describe_state(run)),
                  .remedy = how_to_finish(run)});
  }
  return weights;
}

}  // namespace gpurun
