#include "runner/sweep/trial_result.h"

#include <algorithm>

#include "common/core/error.h"
#include "runner/runs/json_view.h"
#include "runner/runs/metric_lines.h"

namespace gpurun {
namespace {

namespace fs = std::filesystem;

Notice notice_in(const JsonView& notice) {
  return {notice["cause"].text(), notice["message"].text(), notice["remedy"].text()};
}

void take_scores(const JsonView& scores, const std::string& split, TrialResult& result) {
  result.split = split;
  result.scores.clear();
  for (const auto& [key, value] : scores.members()) {
    if (key == "step" || key == "epoch" || key == "rows" || key == "learning_rate") continue;
    if (const std::optional<double> number = value.number())
      result.scores.emplace_back(key, *number);
  }
}

void take_last_scores(const fs::path& run, TrialResult& result) {
  for (const JsonView& line : read_metric_lines(run / "metrics.jsonl", 1)) {
    const auto members = line.members();
    if (std::ranges::count(members, "loss", [](const auto& member) { return member.first; }) == 0)
      continue;
    const std::string split = split_of(line);
    if (split == "validation" || (split == "train" && result.split != "validation")) {
      take_scores(line, split, result);
    }
  }
  if (result.split.empty() ||
      std::ranges::count(result.scores, "loss", &std::pair<std::string, double>::first) > 0)
    return;
  result.warnings.push_back(
      {.cause = "loss_not_finite",
       .message = "its last " + result.split + " loss is no finite number, so it is not ranked",
       .remedy = "try a lower learning rate"});
}

}  // namespace

void TrialResult::copy_to(TrialRecord& trial) const {
  trial.status = status;
  trial.steps = steps;
  trial.split = split;
  trial.scores = scores;
  trial.error = error;
}

TrialResult read_trial_result(const fs::path& run) {
  const JsonView summary = JsonView::parse(read_text(run / "summary.json"));
  TrialResult result{.status = summary["status"].text(), .steps = summary["steps"].count()};
  if (summary["error"].given()) {
    result.error = notice_in(summary["error"]);
    // Nothing is known of why a user's program fails.
    result.would_fail_again =
        !summary["command"].given() && would_recur(fault_named(result.error->cause));
  }
  for (const JsonView& step : summary["fallbacks"].items())
    result.fallbacks.push_back(notice_in(step));
  for (const JsonView& warning : summary["warnings"].items())
    result.warnings.push_back(notice_in(warning));
  if (result.status != "finished") return result;
  if (summary["validation"].given()) {
    take_scores(summary["validation"], "validation", result);
  } else {
    take_last_scores(run, result);
  }
  return result;
}

}  // namespace gpurun
