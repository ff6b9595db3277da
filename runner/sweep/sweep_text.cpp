#include "runner/sweep/sweep_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <nlohmann/json.hpp>

#include "common/core/json.h"
#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/report/device_tables.h"
#include "runner/report/run_footer.h"
#include "runner/report/run_header.h"
#include "runner/runs/json_text.h"

namespace gpurun {
namespace {

using Row = std::vector<std::string>;

constexpr std::size_t kMostMetrics = 4;

void add_values(const SweepRecord& record, const TrialRecord& trial, Row& row) {
  for (const std::string& key : record.keys) {
    const auto value = trial.values.find(key);
    row.push_back(value == trial.values.end() ? "-" : value->second);
  }
}

}  // namespace

std::string describe_slots(const SweepPlan& plan, const SweepRecord& record) {
  std::string text =
      fmt::format("{}{}, {} at a time, on {}\n", record.of_folds() ? "" : "A sweep of ",
                  pluralize(std::ssize(record.trials), record.noun()), plan.slots.size(),
                  plan.reason.empty() ? "GPUs" : "the CPU: " + escape(plan.reason));
  for (auto slot = plan.slots.begin(); slot != plan.slots.end();) {
    const auto alike = std::ranges::count(slot, plan.slots.end(), slot->label, &Slot::label);
    text +=
        fmt::format("  {}{}\n", alike > 1 ? fmt::format("{} x ", alike) : "", escape(slot->label));
    slot += alike;
  }
  return text + describe_fallbacks({.reason = plan.reason, .fallbacks = plan.fallbacks}, {}) +
         describe_notices(plan.notices);
}

std::string describe_trials(const SweepRecord& record) {
  std::vector<Row> rows = {{"trial"}};
  rows.front().insert(rows.front().end(), record.keys.begin(), record.keys.end());
  for (const TrialRecord& trial : record.trials) {
    add_values(record, trial, rows.emplace_back(Row{std::to_string(trial.number)}));
  }
  return format_table(rows, "r" + std::string(record.keys.size(), 'l'));
}

std::string sweep_plan_json(const SweepPlan& plan, const SweepRecord& record,
                            const std::vector<Notice>& warnings, const std::string& first) {
  Json json = Json::parse(first);
  // Each fold makes its own plan for its devices.
  for (const char* key : {"communicator", "precision", "gradient_precision", "shard", "recompute"})
    json.erase(key);
  json["format"] = 1;
  if (record.of_folds()) {
    json["folds"] = record.trials.size();
  } else {
    json["keys"] = record.keys;
    for (const TrialRecord& trial : record.trials)
      json["trials"].push_back({{"number", trial.number}, {"values", trial.values}});
  }
  for (const Slot& slot : plan.slots) {
    Json gpus = Json::array();
    for (const Gpu& gpu : slot.gpus) {
      gpus.push_back({{"index", gpu.index}, {"uuid", gpu.uuid}, {"name", gpu.name}});
    }
    json["slots"].push_back({{"host", slot.host},
                             {"device", slot.gpus.empty() ? "cpu" : "gpu"},
                             {"threads", slot.threads},
                             {"gpus", gpus}});
  }
  json["fallbacks"] = notices_json(plan.fallbacks);
  json["warnings"] = notices_json(warnings);
  json["notices"] = notices_json(plan.notices);
  return json_text(json);
}

std::string describe_values(const SweepRecord& record, const TrialRecord& trial) {
  std::string text;
  for (const std::string& key : record.keys) {
    if (!trial.values.contains(key)) continue;
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", key, trial.values.at(key));
  }
  return text.empty() ? "the job as it is" : text;
}

std::string format_score(double value) {
  return value >= 1e4 && value < 1e15 ? fmt::format("{:.0f}", value)
                                      : fmt::format("{:#.4g}", value);
}

std::string describe_trial_scores(const TrialRecord& trial) {
  std::string text;
  for (std::size_t i = 0; i < std::min<std::size_t>(trial.scores.size(), 2); ++i) {
    text += fmt::format("{} {} {}", i == 0 ? trial.split : ",", trial.scores[i].first,
                        format_score(trial.scores[i].second));
  }
  return text;
}

std::string describe_ranking(const SweepRecord& record, const std::filesystem::path& folder) {
  const TrialRecord* best = record.best();
  const std::vector<const TrialRecord*> order = record.in_order();
  Row metrics;
  for (std::size_t i = 0; i < std::min(order.front()->scores.size(), kMostMetrics); ++i) {
    metrics.push_back(order.front()->scores[i].first);
  }
  if (best && std::ranges::count(metrics, record.ranked_by) == 0)
    metrics.push_back(record.ranked_by);
  std::vector<Row> rows = {{"rank", "trial"}};
  rows.front().insert(rows.front().end(), record.keys.begin(), record.keys.end());
  rows.front().insert(rows.front().end(), metrics.begin(), metrics.end());
  rows.front().insert(rows.front().end(), {"time", "status"});
  for (const TrialRecord* trial : order) {
    Row& row = rows.emplace_back(
        Row{trial->rank > 0 ? std::to_string(trial->rank) : "-", std::to_string(trial->number)});
    add_values(record, *trial, row);
    for (const std::string& metric : metrics) {
      const std::optional<double> score = trial->score(metric);
      row.push_back(score ? format_score(*score) : "-");
    }
    row.insert(row.end(),
               {trial->seconds > 0 ? format_seconds(trial->seconds) : "-", trial->status});
  }
  std::string text = format_table(
      rows, "rr" + std::string(record.keys.size(), 'l') + std::string(metrics.size(), 'r') + "rl");
  const std::string page = fmt::format("Report: {}\n", escape((folder / "report.html").string()));
  if (!best) return text + page;
  const std::filesystem::path run = folder / best->name();
  text = fmt::format("Ranked by {} {}:\n{}Best{}: {}\n{}", record.ranked_split, record.ranked_by,
                     text, record.status == "stopped" ? " so far" : "", escape(run.string()), page);
  if (best->steps == 0) return text;  // It ran a `command`.
  return text + describe_use_of_model(run);
}

}  // namespace gpurun
