#include <algorithm>

#include "runner/report/page/sections.h"
#include "runner/runs/metric_lines.h"

namespace gpurun::page {
namespace {

constexpr std::size_t kMostCharts = 8;

/// In the order in which they first appear, the learning rate last.
std::vector<std::string> metrics_in(const std::vector<JsonView>& lines) {
  std::vector<std::string> keys;
  for (const JsonView& line : lines) {
    if (split_of(line) == "test") continue;
    for (const auto& [key, value] : line.members()) {
      if (key == "step" || key == "epoch" || key == "rows" || key == "tokens" || !value.number())
        continue;
      if (keys.size() < kMostCharts && std::ranges::count(keys, key) == 0) keys.push_back(key);
    }
  }
  std::ranges::stable_partition(keys,
                                [](const std::string& key) { return key != "learning_rate"; });
  return keys;
}

bool is_flat(const std::vector<Point>& points) {
  return std::ranges::all_of(points,
                             [&](const Point& point) { return point.y == points.front().y; });
}

}  // namespace

std::string progress_key(const std::vector<JsonView>& lines) {
  const std::vector<Point> by_epoch = curve_in(lines, "train", "epoch", "loss");
  const auto has = [&](const char* key) {
    return std::ranges::all_of(lines, [&](const JsonView& line) { return line[key].given(); });
  };
  const bool repeats = std::ranges::adjacent_find(by_epoch, {}, &Point::x) != by_epoch.end();
  return has("epoch") && !(repeats && has("step")) ? "epoch" : "step";
}

std::vector<Point> curve_in(const std::vector<JsonView>& lines, std::string_view split,
                            std::string_view x, std::string_view metric) {
  std::vector<Point> points;
  for (const JsonView& line : lines) {
    const std::optional<double> value = line[metric].number();
    if (!value || split_of(line) != split) continue;
    points.push_back({line[x].number().value_or(points.size() + 1), *value});
  }
  return points;
}

Html curves_of(const RunFiles& run) {
  // A language model's curve is of single batches. A command's own lines may have any split.
  const bool by_batch =
      !run.is_command() && !curve_in(run.metrics, "batch", "step", "loss").empty();
  const std::string x = by_batch ? "step" : progress_key(run.metrics);
  const std::int64_t kept = run.summary["kept_epoch"].count();
  const bool earlier = x == "epoch" && kept > 0 && kept != run.summary["epochs"].count();
  const std::string judge = run.summary["metric"].text();
  Html charts;
  for (const std::string& metric : metrics_in(run.metrics)) {
    Chart chart{.title = capitalised(metric_name(metric)), .metric = metric, .x_name = x};
    for (const char* split : {"train", "validation"}) {
      const char* lines = by_batch && chart.series.empty() ? "batch" : split;
      chart.series.push_back({split, split, curve_in(run.metrics, lines, x, metric)});
    }
    if (metric == "learning_rate" && is_flat(chart.series.front().points)) continue;
    if (earlier) chart.kept = kept;
    charts += draw(chart);
  }
  return section(
      "curves", "Learning",
      earlier ? fmt::format("The weights of epoch {} are kept: it had the best validation {}.",
                            kept, judge.empty() ? "loss" : metric_name(judge))
              : "",
      cards(charts));
}

}  // namespace gpurun::page
