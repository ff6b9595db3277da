#include <algorithm>
#include <array>

#include "common/core/paths.h"
#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/report/page/document.h"
#include "runner/report/page/sections.h"
#include "runner/runs/metric_lines.h"
#include "runner/runs/sweep_record.h"

namespace gpurun::page {
namespace {

namespace fs = std::filesystem;

constexpr std::array kColours = {"first", "second", "third", "fourth"};
constexpr std::size_t kMostCurves = 24;
constexpr std::size_t kLinesPerCurve = 200;
constexpr std::size_t kMostValues = 8;
constexpr std::size_t kMostMetrics = 3;
constexpr double kDivergedBy = 100;

std::string value_of(const TrialRecord& trial, const std::string& key) {
  const auto value = trial.values.find(key);
  return value == trial.values.end() ? "–" : value->second;
}

/// Such a trial is left out of the charts, in which it would flatten all others.
bool has_diverged(const SweepRecord& sweep, const TrialRecord& trial) {
  const TrialRecord* best = sweep.best();
  const double least = best != nullptr ? best->score("loss").value_or(0) : 0;
  return trial.status == "failed" ||
         (least > 0 && trial.score("loss").value_or(0) > kDivergedBy * std::max(least, 1.0));
}

std::vector<std::string> metrics_of(const SweepRecord& sweep) {
  std::vector<std::string> metrics;
  if (const TrialRecord* best = sweep.best()) {
    metrics.push_back(sweep.ranked_by);
    for (const auto& [key, value] : best->scores) {
      if (key != sweep.ranked_by && metrics.size() < kMostMetrics) metrics.push_back(key);
    }
  }
  return metrics;
}

Html overview_of(const SweepRecord& sweep) {
  const TrialRecord* best = sweep.best();
  Html lead = describe_counts(sweep) + ".";
  Html choice;
  Html tiles;
  if (best) {
    lead += fmt::format(" Trial {} is the best{}.", best->number,
                        sweep.count("running") + sweep.count("waiting") > 0 ? " so far" : "");
    for (const std::string& key : sweep.keys) {
      if (best->values.contains(key))
        choice += html("<code>{}: <b>{}</b></code> ", key, value_of(*best, key));
    }
    const std::vector<std::string> metrics = metrics_of(sweep);
    for (std::size_t i = 0; i < std::min<std::size_t>(metrics.size(), 2); ++i) {
      tiles += tile(capitalised(best->split) + " " + metric_name(metrics[i]),
                    format_metric(metrics[i], best->score(metrics[i]).value_or(0)),
                    fmt::format("of trial {}", best->number));
    }
  }
  double work = 0;
  for (const TrialRecord& trial : sweep.trials) work += trial.seconds;
  tiles += tile("Trials", format_count(std::ssize(sweep.trials)),
                sweep.slots.empty() ? "" : fmt::format("{} at a time", sweep.slots.size()));
  tiles += tile("Time", format_seconds(sweep.seconds), format_seconds(work) + " of trials");
  return html("<p class='lead'>{}</p><p class='verdict'>{}</p><dl class='tiles'>{}</dl>", lead,
              choice, tiles);
}

Html trial_name(const TrialRecord& trial, std::size_t position, const fs::path& folder) {
  Html name = fmt::format("Trial {}", trial.number);
  if (path_exists(folder / trial.name() / "report.html")) {
    name = html("<a href='{}/report.html'>{}</a>", trial.name(), name);
  }
  return html("<span class='two'><strong class='key {}'>{}</strong><small>{}</small></span>",
              position < kColours.size() ? kColours[position] : "rest", name,
              trial.device.substr(0, trial.device.find(" (")));
}

Html list_trials(const SweepRecord& sweep, const fs::path& folder) {
  const std::vector<std::string> metrics = metrics_of(sweep);
  std::vector<Row> rows = {{"Trial", "Rank"}};
  for (const std::string& key : sweep.keys) rows[0].push_back(html("<code>{}</code>", key));
  for (const std::string& metric : metrics) rows[0].emplace_back(capitalised(metric_name(metric)));
  rows[0].insert(rows[0].end(), {"Time", "Status"});
  for (const TrialRecord* trial : sweep.in_order()) {
    Row row = {trial_name(*trial, rows.size() - 1, folder),
               trial->rank > 0 ? std::to_string(trial->rank) : "–"};
    for (const std::string& key : sweep.keys)
      row.push_back(html("<code>{}</code>", value_of(*trial, key)));
    for (const std::string& metric : metrics) {
      const std::optional<double> score = trial->score(metric);
      const Html figure = score ? format_metric(metric, *score) : "–";
      row.push_back(trial->rank == 1 ? html("<strong>{}</strong>", figure) : figure);
    }
    row.insert(row.end(), {trial->seconds > 0 ? format_seconds(trial->seconds) : "–",
                           status_pill(trial->status)});
    rows.push_back(std::move(row));
  }
  const std::string alignment =
      "ll" + std::string(sweep.keys.size(), 'l') + std::string(metrics.size(), 'r') + "rl";
  return section("trials", "Trials",
                 sweep.best() ? fmt::format("Ranked by {} {}.", sweep.ranked_split,
                                            metric_name(sweep.ranked_by))
                              : "",
                 card("", "", table(rows, alignment, true)));
}

Html draw_curves(const SweepRecord& sweep, const fs::path& folder) {
  std::vector<const TrialRecord*> trials = sweep.in_order();
  trials.resize(std::min(trials.size(), kMostCurves));
  std::vector<std::vector<JsonView>> lines;
  lines.reserve(trials.size());
  for (const TrialRecord* trial : trials) {
    lines.push_back(
        has_diverged(sweep, *trial)
            ? std::vector<JsonView>()
            : read_metric_lines(folder / trial->name() / "metrics.jsonl", kLinesPerCurve));
  }
  const auto drawn = std::ranges::find_if_not(lines, &std::vector<JsonView>::empty);
  if (drawn == lines.end()) return {};
  const std::string x = progress_key(*drawn);
  const std::string split =
      curve_in(*drawn, "validation", x, "loss").empty() ? "train" : "validation";
  Html charts;
  for (const char* metric : {"loss", "accuracy", "rmse"}) {
    Chart chart{
        .title = capitalised(split) + " " + metric_name(metric), .metric = metric, .x_name = x};
    for (std::size_t i = trials.size(); i-- > 0;) {
      const bool named = i < kColours.size();
      chart.series.push_back({named ? fmt::format("trial {}", trials[i]->number) : "",
                              named ? kColours[i] : "rest", curve_in(lines[i], split, x, metric)});
    }
    charts += draw(chart);
  }
  return section("curves", "Learning",
                 sweep.trials.size() > kMostCurves
                     ? fmt::format("The first {} trials of the table.", kMostCurves)
                     : "",
                 cards(charts));
}

Html draw_effect(const SweepRecord& sweep, const std::string& key) {
  Chart chart{.kind = Chart::Kind::dots,
              .title = key,
              .metric = sweep.ranked_by,
              .series = {{.colour = "rest"}}};
  for (std::size_t i = kColours.size(); i-- > 0;) chart.series.push_back({.colour = kColours[i]});
  std::size_t longest = 0;
  for (const TrialRecord& trial : sweep.trials) {
    const std::string value = value_of(trial, key);
    longest = std::max(longest, value.size());
    if (std::ranges::count(chart.categories, value) == 0) chart.categories.push_back(value);
    if (trial.rank <= 0 || has_diverged(sweep, trial)) continue;
    const auto place = std::ranges::find(chart.categories, value) - chart.categories.begin();
    const auto rank = static_cast<std::size_t>(trial.rank);
    chart.series[rank > kColours.size() ? 0 : chart.series.size() - rank].points.push_back(
        {static_cast<double>(place), trial.score(sweep.ranked_by).value_or(0)});
  }
  // Labels that would not fit a phone side by side are left to the table.
  const std::size_t count = chart.categories.size();
  return count < 2 || count > kMostValues || (longest + 1) * count > 48 ? Html() : draw(chart);
}

}  // namespace

Page sweep_page(const fs::path& folder) {
  const SweepRecord sweep = read_sweep_record(folder);
  Html effects;
  for (const std::string& key : sweep.keys) effects += draw_effect(sweep, key);
  Page page{.folder = folder,
            .name = sweep.name,
            .status = sweep.status,
            .overview = overview_of(sweep),
            .sections = list_trials(sweep, folder) + draw_curves(sweep, folder) +
                        section("effects", "What each key does",
                                fmt::format("Each dot is a trial’s {} {}.", sweep.ranked_split,
                                            metric_name(sweep.ranked_by)),
                                cards(effects))};
  for (const TrialRecord& trial : sweep.trials) {
    if (!trial.error) continue;
    page.events.push_back({"error", fmt::format("trial {}: {}", trial.number, trial.error->message),
                           trial.error->remedy});
  }
  for (const Notice& step : sweep.fallbacks)
    page.events.push_back({"fallback", step.message, step.remedy});
  for (const Notice& warning : sweep.warnings) {
    page.events.push_back(
        {warning.cause == "restarted" ? "restart" : "warning", warning.message, warning.remedy});
  }
  return page;
}

}  // namespace gpurun::page
