#include "runner/sweep/folds_summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>

#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"
#include "runner/report/summary.h"
#include "runner/runs/fold_scores.h"
#include "runner/runs/json_text.h"
#include "runner/runs/json_view.h"
#include "runner/runs/run_files.h"
#include "runner/sweep/sweep_text.h"
#include "trainer/data/refuse.h"

namespace gpurun {
namespace {

/// Its entry in `folds`, and its part of the totals.
void add_fold(const TrialRecord& fold, const JsonView& own, Json& json) {
  Json entry = {{"fold", fold.number},
                {"folder", fold.name()},
                {"status", fold.status},
                {"device", fold.device}};
  if (!fold.scores.empty()) entry["rows"] = own["validation"]["rows"].count();
  for (const auto& [metric, value] : fold.scores) entry[metric] = value;
  if (fold.error) entry["error"] = notice_json(*fold.error);
  json["folds"].push_back(std::move(entry));

  if (json["status"] == "waiting" && own["waiting_for"].given())
    json["waiting_for"] = own["waiting_for"].text();
  for (const char* key : {"steps", "restarts"})
    json[key] = json[key].get<std::int64_t>() + own[key].count();
  if (own["metric"].given()) json["metric"] = own["metric"].text();
  json["epochs"] = std::max(json["epochs"].get<std::int64_t>(), own["epochs"].count());
  for (const JsonView& worker : own["workers"].items())
    json["workers"].emplace_back(worker.copy())["fold"] = fold.number;
}

std::string describe_work(const TrialRecord& fold, const JsonView& summary) {
  std::string text;
  for (const JsonView& worker : summary["earlier_workers"].items()) {
    text += fmt::format("Earlier, {} trained {} on {}\n", fold.title(),
                        pluralize(worker["samples"].count(), "row"), worker["name"].text());
  }
  std::int64_t rows = 0;
  for (const JsonView& worker : summary["workers"].items()) rows += worker["samples"].count();
  if (rows == 0) return text;
  return text + fmt::format("Fold {} trained {} on {}{}\n", fold.number, pluralize(rows, "row"),
                            fold.device, summary["epochs"].count() > 1 ? ", counting repeats" : "");
}

}  // namespace

JsonView FoldSummaries::of(const TrialRecord& fold) {
  if (const auto known = finished_.find(fold.name()); known != finished_.end())
    return known->second;
  JsonView summary =
      JsonView::parse(read_file_or_empty(folder_ / fold.name() / run_files::kSummary));
  if (fold.status == "finished") finished_.emplace(fold.name(), summary);
  return summary;
}

std::optional<Notice> error_of_folds(const SweepRecord& record, const FoldsOutcome& outcome) {
  for (const TrialRecord& fold : record.trials) {
    if (const std::optional<Notice>& error = fold.error; error && fold.is_fold)
      return Notice{error->cause, fold.title() + ": " + error->message, error->remedy};
  }
  return outcome.error;
}

std::string folds_summary_json(const SweepRecord& record, FoldSummaries& summaries,
                               const Dataset& first, const FoldsOutcome& outcome) {
  Json json = {{"format", 1}, {"status", record.status}};
  if (record.exit_code) json["exit_code"] = *record.exit_code;
  if (const auto error = error_of_folds(record, outcome)) json["error"] = notice_json(*error);
  const std::int64_t rows = first.train.rows + first.validation.rows;
  json.update({{"steps", 0},
               {"epochs", 0},
               {"restarts", 0},
               {"workers", Json::array()},
               {"fallbacks", notices_json(record.fallbacks)},
               {"warnings", notices_json(record.warnings)},
               {"notices", notices_json(outcome.notices)},
               {"data",
                {{"train_rows", rows},
                 {"validation_rows", rows},
                 {"test_rows", first.test.rows},
                 {"classes", first.target.classes}}},
               {"seconds", {{"total", record.seconds}}}});
  for (const TrialRecord& fold : record.trials) add_fold(fold, summaries.of(fold), json);
  for (const FoldScore& score : fold_scores(record)) {
    json["mean"][score.metric] = score.mean;
    json["deviation"][score.metric] = score.deviation;
  }
  if (outcome.scores) json.update(Json::parse(outcome_json(*outcome.scores)));
  return json_text(json);
}

void complete_outcome(const SweepRecord& record, FoldSummaries& summaries,
                      TrainingOutcome& outcome) {
  std::map<std::string, double> rises;  // A fold that does not take a column has none for it.
  for (const TrialRecord& fold : record.trials) {
    outcome.steps += fold.steps;
    for (const auto& [column, rise] : summaries.of(fold)["importance"].members())
      rises[column] += rise.or_zero() / static_cast<double>(record.trials.size());
  }
  for (const auto& [column, rise] : rises) outcome.importance.push_back({column, rise});
  std::ranges::stable_sort(outcome.importance, std::greater(), &ColumnImportance::rise);
}

std::optional<Notice> note_chosen_epochs(const SweepRecord& record, FoldSummaries& summaries) {
  const auto has_chosen = [&](const TrialRecord& fold) {
    const JsonView summary = summaries.of(fold);
    const std::int64_t kept = summary["kept_epoch"].count();
    return kept > 0 && kept < summary["epochs"].count();
  };
  if (std::ranges::none_of(record.trials, has_chosen)) return std::nullopt;
  return Notice{
      .cause = "epoch_chosen_on_fold",
      .message =
          "each fold chose its epoch by the rows that it is scored on, so the validation "
          "scores are too good; the fewer the rows, the more so",
      .remedy = "set train.epochs to a number and `train.keep: last`, or go by `data.test`"};
}

std::string describe_folds(const SweepRecord& record, FoldSummaries& summaries) {
  const std::vector<std::string> metrics = fold_metrics(record);
  std::vector<std::vector<std::string>> rows = {{"fold"}};
  rows.front().insert(rows.front().end(), metrics.begin(), metrics.end());
  rows.front().insert(rows.front().end(), {"time", "status"});
  std::string work;
  for (const TrialRecord& fold : record.trials) {
    std::vector<std::string>& row = rows.emplace_back(1, std::to_string(fold.number));
    for (const std::string& metric : metrics) {
      const std::optional<double> score = fold.score(metric);
      row.push_back(score ? format_score(*score) : "-");
    }
    row.insert(row.end(), {fold.seconds > 0 ? format_seconds(fold.seconds) : "-", fold.status});
    work += describe_work(fold, summaries.of(fold));
  }
  if (const std::vector<FoldScore> scores = fold_scores(record); !scores.empty()) {
    rows.insert(rows.end(), {{"mean"}, {"deviation"}});
    for (const FoldScore& score : scores) {
      rows[rows.size() - 2].push_back(format_score(score.mean));
      rows.back().push_back(format_score(score.deviation));
    }
  }
  return format_table(rows, "l" + std::string(metrics.size(), 'r') + "rl") + escape_lines(work);
}

std::optional<Notice> check_classes_of_folds(const std::vector<Dataset>& folds) {
  const TargetInfo& target = folds.front().target;
  if (target.task != Task::classification) return std::nullopt;
  std::vector<std::size_t> folds_with(target.classes.size());
  for (const Dataset& fold : folds) {
    std::vector<bool> has(target.classes.size());
    for (const std::int32_t label : fold.validation.classes()) has[label] = true;
    for (std::size_t c = 0; c < has.size(); ++c) folds_with[c] += has[c] ? 1 : 0;
  }
  std::vector<std::string> rare;
  std::vector<std::string> unseen;
  for (std::size_t c = 0; c < folds_with.size(); ++c) {
    if (folds_with[c] < folds.size()) rare.push_back(target.classes[c]);
    if (folds_with[c] == 1) unseen.push_back(target.classes[c]);
  }
  if (rare.empty()) return std::nullopt;
  const bool grouped = !folds.front().resolved.validation.column.empty();
  return Notice{
      .cause = "class_not_in_every_fold",
      .message = fmt::format(
          "too few {} have the class {} for each of {} folds to be scored on it{}",
          grouped ? "groups" : "rows", excerpts(rare), folds.size(),
          unseen.empty() ? ""
                         : fmt::format("; the one fold that is scored on {} has never seen it",
                                       excerpts(unseen))),
      .remedy = "set fewer folds, merge rare classes, or go by the out-of-fold scores of all rows"};
}

}  // namespace gpurun
