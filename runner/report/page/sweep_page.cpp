#include <algorithm>
#include <array>

#include "common/core/paths.h"
#include "common/core/units.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"
#include "runner/report/page/document.h"
#include "runner/report/page/sections.h"
#include "runner/runs/fold_scores.h"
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
  Html name = capitalised(trial.title());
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
    lines.push_back(has_diverged(sweep, *trial)
                        ? std::vector<JsonView>()
                        : read_metric_lines(first_run_of(folder / trial->name()) / "metrics.jsonl",
                                            kLinesPerCurve));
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
      chart.series.push_back({named ? trials[i]->title() : "", named ? kColours[i] : "rest",
                              curve_in(lines[i], split, x, metric)});
    }
    charts += draw(chart);
  }
  std::string note;
  if (sweep.trials.size() > kMostCurves)
    note = fmt::format("The first {} {}s of the table. ", kMostCurves, sweep.noun());
  if (is_sweep_folder(folder / trials.front()->name())) note += "Each trial’s first fold.";
  return section("curves", "Learning", note, cards(charts));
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

Html list_folds(const SweepRecord& sweep, const fs::path& folder) {
  const std::vector<std::string> metrics = fold_metrics(sweep);
  std::vector<Row> rows = {{"Fold"}};
  for (const std::string& metric : metrics) rows[0].emplace_back(capitalised(metric_name(metric)));
  rows[0].insert(rows[0].end(), {"Time", "Status"});
  for (const TrialRecord& fold : sweep.trials) {
    Row row = {trial_name(fold, rows.size() - 1, folder)};
    for (const std::string& metric : metrics) {
      const std::optional<double> score = fold.score(metric);
      row.emplace_back(score ? format_metric(metric, *score) : "–");
    }
    row.insert(row.end(),
               {fold.seconds > 0 ? format_seconds(fold.seconds) : "–", status_pill(fold.status)});
    rows.push_back(std::move(row));
  }
  if (const std::vector<FoldScore> scores = fold_scores(sweep); !scores.empty()) {
    Row mean = {html("<strong>Mean</strong>")};
    Row deviation = {"Deviation"};
    for (const FoldScore& score : scores) {
      mean.push_back(html("<strong>{}</strong>", format_metric(score.metric, score.mean)));
      deviation.emplace_back(format_metric(score.metric, score.deviation));
    }
    mean.resize(rows.front().size());
    deviation.resize(rows.front().size());
    rows.insert(rows.end(), {mean, deviation});
  }
  return section("folds", "Folds", "Each is scored on the rows that it was not trained on.",
                 card("", "", table(rows, "l" + std::string(metrics.size(), 'r') + "rl", true)));
}

Html overview_of_folds(const SweepRecord& sweep, const RunFiles& run) {
  Html tiles;
  const std::vector<FoldScore> scores = fold_scores(sweep);
  for (const std::string& metric : run.headline_metrics({"accuracy", "rmse", "r2", "loss"})) {
    const auto score = std::ranges::find(scores, metric, &FoldScore::metric);
    if (score == scores.end()) continue;
    const std::optional<double> test = run.summary["test"][metric].number();
    tiles = tile("Mean " + run.score_name(metric), format_metric(metric, score->mean),
                 "± " + format_metric(metric, score->deviation) + " over the folds");
    if (test)
      tiles +=
          tile("Test " + run.score_name(metric), format_metric(metric, *test), "of their average");
    break;
  }
  tiles += tile("Folds", format_count(std::ssize(sweep.trials)),
                sweep.slots.empty() ? "" : fmt::format("{} at a time", sweep.slots.size()));
  tiles += tile("Time", format_seconds(sweep.seconds));
  return html("<p class='lead'>{}.{}</p>{}<dl class='tiles'>{}</dl>", describe_counts(sweep),
              sweep.status == "finished" ? " The model is their average." : "",
              error_box(run.summary["error"]), tiles);
}

Page folds_page(const SweepRecord& sweep, const fs::path& folder) {
  const RunFiles run{.folder = folder,
                     .status = sweep.status,
                     .summary = JsonView::parse(read_file_or_empty(folder / "summary.json"))};
  return {
      .folder = folder,
      .name = is_trial_folder(folder) ? sweep.name + ", " + folder.filename().string() : sweep.name,
      .status = sweep.status,
      .overview = overview_of_folds(sweep, run),
      .sections = list_folds(sweep, folder) + draw_curves(sweep, folder) + predictions_of(run) +
                  merit_of(run),
      .events = events_in(run.summary)};
}

}  // namespace

Page sweep_page(const fs::path& folder) {
  const SweepRecord sweep = read_sweep_record(folder);
  if (sweep.of_folds()) return folds_page(sweep, folder);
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
