#include "runner/sweep/trial_results.h"

#include <algorithm>

#include "common/core/error.h"
#include "common/protocol/metrics.h"
#include "runner/devices/system_file.h"
#include "runner/runs/json_view.h"
#include "runner/runs/metric_lines.h"
#include "runner/runs/run_files.h"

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
    if (key == "step" || key == "epoch" || key == "rows" || key == "tokens" ||
        key == "learning_rate")
      continue;
    if (const std::optional<double> number = value.number())
      result.scores.emplace_back(key, *number);
  }
}

void take_last_scores(const fs::path& run, TrialResult& result) {
  for (const JsonView& line : read_metric_lines(run / run_files::kMetrics, 1)) {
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
  const JsonView summary = JsonView::parse(read_file_or_empty(run / run_files::kSummary));
  TrialResult result{.status = summary["status"].text(),
                     .waiting_for = summary["waiting_for"].text(),
                     .waited = summary["seconds"]["waiting"].or_zero(),
                     .steps = summary["steps"].count()};
  for (const JsonView& one : summary[summary["command"].given() ? "gpus" : "workers"].items()) {
    if (one["uuid"].given()) result.gpus.push_back(one["uuid"].text());
  }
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

bool losses_compare(const Sweep& sweep) {
  const TrainSpec& first = sweep.trials.front().job.experiment.train;
  return std::ranges::all_of(sweep.trials, [&](const SweepTrial& trial) {
    const TrainSpec& train = trial.job.experiment.train;
    return train.loss == first.loss && train.label_smoothing == first.label_smoothing &&
           train.class_weights == first.class_weights;
  });
}

std::string_view common_metric(const Sweep& sweep) {
  const std::string_view first = sweep.trials.front().job.experiment.train.metric;
  const auto has_it = [&](const SweepTrial& trial) {
    return trial.job.experiment.train.metric == first;
  };
  return std::ranges::all_of(sweep.trials, has_it) ? first : "loss";
}

void rank_trials(SweepRecord& record, bool by_loss, std::string_view named) {
  std::vector<TrialRecord*> ranked;
  for (TrialRecord& trial : record.trials) {
    trial.rank = 0;
    if (trial.status == "finished" && trial.score("loss")) ranked.push_back(&trial);
  }
  const bool validated = std::ranges::count(ranked, "validation", &TrialRecord::split) > 0;
  record.ranked_split = validated ? "validation" : "train";
  std::erase_if(ranked, [&](const TrialRecord* one) { return one->split != record.ranked_split; });
  record.ranked_by = "loss";
  const auto all_have = [&](std::string_view metric) {
    return std::ranges::all_of(
        ranked, [&](const TrialRecord* one) { return one->score(metric).has_value(); });
  };
  for (const char* metric : {"accuracy", "rmse"}) {
    if (!by_loss && all_have(metric)) record.ranked_by = metric;
  }
  if (named != "loss" && all_have(named)) record.ranked_by = named;
  if (!by_loss && record.ranked_by == "loss") ranked.clear();
  const Metric* metric = find_metric(record.ranked_by);
  const double sign = metric != nullptr && metric->rises ? -1 : 1;
  std::ranges::stable_sort(
      ranked, {}, [&](const TrialRecord* one) { return sign * *one->score(record.ranked_by); });
  for (std::size_t i = 0; i < ranked.size(); ++i) ranked[i]->rank = static_cast<int>(i) + 1;
  if (ranked.empty()) record.ranked_split = record.ranked_by = "";
}

}  // namespace gpurun
