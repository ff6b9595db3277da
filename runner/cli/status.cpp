#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/core/paths.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/cli/commands.h"
#include "runner/runs/json_text.h"
#include "runner/runs/run_status.h"

namespace gpurun {
namespace {

std::string as_json(const std::vector<RunStatus>& runs) {
  Json json = {{"format", 1}, {"runs", Json::array()}};
  for (const RunStatus& run : runs) {
    const StoredSummary& summary = run.summary;
    Json entry = {
        {"folder", run.folder.string()},
        {"status", summary.status},
        {"live", run.live},
        {"steps", summary.steps},
        {"total_steps", run.total_steps},
        {"epochs", summary.epochs},
        {"restarts", summary.restarts},
        {"workers", summary.workers},
        {"device", summary.device},
        {"checkpoint_step", run.checkpoint_step > 0 ? Json(run.checkpoint_step) : Json()}};
    if (const auto& error = summary.error) {
      entry["error"] = {
          {"cause", summary.error_cause}, {"message", error->cause}, {"remedy", error->remedy}};
    }
    for (const StoredSummary::GpuUse& gpu : summary.gpus) {
      entry["gpus"].push_back({{"host", gpu.host},
                               {"index", gpu.index},
                               {"touched", or_null(gpu.touched)},
                               {"use", or_null(gpu.use)},
                               {"program_bytes", or_null(gpu.program_bytes)}});
    }
    if (summary.status == "waiting" && !run.sweep) entry["waiting_for"] = summary.waiting_for;
    if (run.batch) entry["slurm_job"] = run.batch->submission.id;
    if (const auto& sweep = run.sweep) {
      entry[sweep->noun() + "s"] = {{"total", sweep->trials.size()},
                                    {"finished", sweep->count("finished")},
                                    {"failed", sweep->count("failed")}};
    }
    json["runs"].push_back(entry);
  }
  return json_text(json);
}

std::string describe_batch_job(const RunStatus& run, const BatchJob& batch) {
  const std::string job = run.folder.string() + ": Slurm job " + batch.submission.id;
  if (batch.state == BatchJob::State::queued) {
    return escape(job + " waits (" + batch.reason + ")") + "\n";
  }
  if (run.summary.status != "not_started") return "";
  const std::string log = SlurmFiles(run.folder).log.string();
  return escape(job + " ended before any training; its log is " + log) + "\n";
}

std::string describe_gpus(const RunStatus& run) {
  const std::vector<StoredSummary::GpuUse>& gpus = run.summary.gpus;
  std::string text;
  for (const StoredSummary::GpuUse& gpu : gpus) {
    if (!gpu.touched) continue;
    text += fmt::format("{}GPU {}{} ", text.empty() ? "" : "; ", gpu.index,
                        gpus.front().host != gpus.back().host ? " on " + gpu.host : "");
    text += gpu.use ? fmt::format("{:.0f}% busy", *gpu.use) : *gpu.touched ? "used" : "not used";
    if (gpu.program_bytes > 0) text += ", " + format_bytes(gpu.program_bytes.value_or(0));
  }
  return text.empty() ? "" : escape(run.folder.string() + ": " + text) + "\n";
}

std::string as_table(const std::vector<RunStatus>& runs) {
  std::vector<std::vector<std::string>> rows = {
      {"run", "status", "step", "of", "checkpoint", "restarts", "workers", "device"}};
  for (const RunStatus& run : runs) {
    const StoredSummary& summary = run.summary;
    rows.push_back({run.folder.string(), summary.status, format_count(summary.steps),
                    format_count(run.total_steps),
                    run.checkpoint_step > 0 ? format_count(run.checkpoint_step) : "none",
                    format_count(summary.restarts), format_count(summary.workers), summary.device});
    if (summary.is_command) rows.back()[2] = rows.back()[3] = rows.back()[4] = "-";
  }
  std::string text = format_table(rows, "llrrrrrl");
  for (const RunStatus& run : runs) {
    if (run.batch) text += describe_batch_job(run, *run.batch);
    if (run.live) text += describe_gpus(run);
    if (run.live && !run.summary.waiting_for.empty()) {
      text += escape(run.folder.string() + ": waits for " + run.summary.waiting_for) + "\n";
    }
    if (const auto& error = run.summary.error) {
      text += escape(run.folder.string() + ": " + first_line(error->cause)) + "\n";
    }
  }
  return text;
}

/// A sweep that is live, or listed alone, is followed by its trials.
std::vector<RunStatus> with_trials(const std::vector<RunStatus>& runs) {
  std::vector<RunStatus> all;
  for (const RunStatus& run : runs) {
    all.push_back(run);
    if (run.live || runs.size() == 1) all.insert(all.end(), run.trials.begin(), run.trials.end());
  }
  return all;
}

std::vector<RunStatus> runs_meant_by(const std::filesystem::path& word) {
  if (word.empty()) return find_runs("runs");
  const std::filesystem::path place = resolve_run_argument(word);
  if (place == word) return find_runs(word);
  std::vector<RunStatus> runs;
  if (std::optional<RunStatus> newest = find_newest_run(place)) runs.push_back(std::move(*newest));
  return runs;
}

}  // namespace

int status_command(const StatusArguments& arguments) {
  const bool none = arguments.run.empty() && !is_folder("runs");
  const std::vector<RunStatus> runs =
      none ? std::vector<RunStatus>() : with_trials(runs_meant_by(arguments.run));
  if (arguments.json) {
    print_result(as_json(runs));
  } else {
    print_result(runs.empty() ? "There are no runs here.\n" : as_table(runs));
  }
  return 0;
}

}  // namespace gpurun
