#include <cmath>
#include <map>
#include <set>

#include "common/core/units.h"
#include "common/text/escape.h"
#include "common/text/formatting.h"
#include "runner/devices/system_file.h"
#include "runner/job/command_secrets.h"
#include "runner/report/page/document.h"
#include "runner/report/page/sections.h"
#include "runner/runs/json_view.h"
#include "runner/runs/metric_lines.h"

namespace gpurun::page {
namespace {

/// "2 × NVIDIA H100 and NVIDIA A100"
std::string hardware_of(const JsonView& summary) {
  std::map<std::string, std::set<std::string>> gpus;  // By name.
  for (const JsonView& one : summary[summary["command"].given() ? "gpus" : "workers"].items()) {
    if (one["uuid"].given())
      gpus[one["name"].text()].insert(one["host"].text() + one["uuid"].text());
  }
  if (gpus.empty()) return "the CPU";
  std::string text;
  for (const auto& [name, cards] : gpus) {
    text += text.empty() ? "" : " and ";
    text += cards.size() > 1 ? fmt::format("{} × {}", cards.size(), name) : name;
  }
  return text;
}

std::string tell_state(const RunFiles& run, std::int64_t total_steps) {
  const JsonView& summary = run.summary;
  if (run.status == "waiting") return "Waiting for " + summary["waiting_for"].text() + ".";
  if (summary["workers"].items().empty())
    return capitalised(run.status) + " while waiting for GPUs.";
  const std::string on = " on " + hardware_of(summary);
  const std::string time = format_seconds(summary["seconds"]["total"].or_zero());
  const std::string step = format_count(summary["steps"].count());
  if (run.is_command()) {
    if (run.status == "running")
      return fmt::format("The program has been running{} for {}.", on, time);
    return fmt::format("The program {}{} after {} {}.",
                       run.status == "finished" || run.status == "failed" ? "" : "was ", run.status,
                       time, on.substr(1));
  }
  if (run.status == "finished") {
    return fmt::format("Trained for {} ({}){}.", pluralize(summary["epochs"].count(), "epoch"),
                       pluralize(summary["steps"].count(), "step"), on);
  }
  const std::string place =
      fmt::format("step {}{}", step, total_steps > 0 ? " of " + format_count(total_steps) : "");
  if (run.status == "running") return fmt::format("Training{}, at {}.", on, place);
  if (run.status == "failed") return fmt::format("Failed after {}{}.", place, on);
  return fmt::format("{} at {}{}. Running the job again resumes it.", capitalised(run.status),
                     place, on);
}

Html tell_verdict(const JsonView& verdict) {
  if (!verdict.given()) return {};
  std::string text = capitalised(verdict["message"].text()) + ".";
  if (const std::string advice = verdict["advice"].text(); !advice.empty()) {
    text += " To go faster: " + advice + ".";
  }
  return html("<p class='verdict'>{}</p>", text);
}

/// The final scores, or else the latest.
Html score_tiles(const RunFiles& run) {
  std::string split = run.last_split();
  JsonView scores = run.summary[split];
  std::string note = "on " + pluralize(scores["rows"].count(), "row");
  if (!scores.given()) {
    split.clear();
    for (const JsonView& line : run.metrics) {
      const std::string own = split_of(line);
      if (own == "train" && split == "validation") continue;
      scores = line;
      split = own;
    }
    note = scores["epoch"].given() ? fmt::format("in epoch {}", scores["epoch"].count())
                                   : "the latest";
  }
  Html tiles;
  int count = 0;
  for (const std::string& key :
       run.headline_metrics({"accuracy", "auc", "rmse", "r2", "perplexity", "loss"})) {
    const std::optional<double> value = scores[key].number();
    if (!value || ++count > 2) continue;
    const std::optional<double> trivial = run.summary["baseline"][split][key].number();
    tiles +=
        tile(capitalised(split) + " " + run.score_name(key), format_metric(key, *value),
             trivial && count == 1 ? "a trivial model: " + format_metric(key, *trivial) : note);
  }
  return tiles;
}

Html tiles_of(const RunFiles& run) {
  const JsonView& summary = run.summary;
  Html tiles = score_tiles(run);
  if (const double tokens = summary["tokens_per_second"].or_zero(); tokens > 0) {
    const std::optional<double> share = summary["share_of_peak"].number();
    tiles +=
        tile("Speed", format_number(tokens),
             "tokens a second" + (share ? fmt::format(", {:.0f}% of peak", 100 * *share) : ""));
  } else if (const double speed = summary["samples_per_second"].or_zero(); speed > 0) {
    tiles += tile("Speed", format_number(speed), "rows a second");
  } else {
    tiles += tile("Workers", format_count(std::ssize(summary["workers"].items())),
                  pluralize(summary["restarts"].count(), "restart"));
  }
  const double startup = summary["seconds"]["startup"].or_zero();
  tiles += tile("Time", format_seconds(summary["seconds"]["total"].or_zero()),
                startup > 0 ? format_seconds(startup) + " to start" : "");
  return html("<dl class='tiles'>{}</dl>", tiles);
}

}  // namespace

Html overview_of(const RunFiles& run) {
  const std::int64_t total =
      JsonView::parse(read_file_or_empty(run.folder / "experiment.json"))["total_steps"].count();
  Html overview =
      html("<p class='lead'>{}</p>", tell_state(run, total)) + tell_verdict(run.summary["verdict"]);
  if (run.is_command()) {
    std::vector<std::string> command;
    for (const JsonView& word : run.summary["command"].items()) command.push_back(word.text());
    std::string words;
    for (const std::string& word : masked_words(command)) words += shell_quote(word) + " ";
    overview += html("<p class='verdict'><code>{}</code></p>", words);
  }
  if (run.status != "finished" && total > 0) {
    const double done = run.summary["steps"].or_zero() / static_cast<double>(total);
    overview += html("<div class='progress'>{}</div>",
                     meter(done, fmt::format("{:.0f}%", std::floor(100 * done))));
  }
  return overview + error_box(run.summary["error"]) + tiles_of(run);
}

}  // namespace gpurun::page
