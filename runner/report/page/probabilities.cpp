#include <algorithm>
#include <array>

#include "runner/report/page/sections.h"

namespace gpurun::page {
namespace {

constexpr std::array kCurveColours = {"first", "second", "third", "fourth"};

Html draw_roc(const JsonView& sample, const JsonView& scores) {
  Chart chart{.kind = Chart::Kind::roc,
              .title = "ROC curve",
              .x_name = "false positive rate",
              .y_name = "true positive rate"};
  const JsonView classes = scores["per_class"];
  for (const JsonView& curve : sample["roc"].items()) {
    if (chart.series.size() == kCurveColours.size()) break;
    const std::string name = curve["name"].text();
    Series series{fmt::format("{} (AUC {:.3f})", name, classes[name]["auc"].or_zero()),
                  kCurveColours.at(chart.series.size())};
    const std::vector<JsonView> xs = curve["false_positive_rate"].items();
    const std::vector<JsonView> ys = curve["true_positive_rate"].items();
    for (std::size_t i = 0; i < std::min(xs.size(), ys.size()); ++i)
      series.points.push_back({xs[i].or_zero(), ys[i].or_zero()});
    chart.series.insert(chart.series.begin(), std::move(series));
  }
  if (chart.series.size() > 1) chart.title += 's';
  if (classes.members().size() > kCurveColours.size()) chart.title += " of the weakest";
  return draw(chart);
}

Html draw_calibration(const JsonView& sample, const JsonView& scores) {
  Series series{.colour = "first"};
  for (const JsonView& bin : sample["calibration"].items()) {
    series.points.push_back(
        {bin["predicted"].or_zero(), bin["observed"].or_zero(),
         static_cast<double>(std::max<std::int64_t>(bin["answers"].count(), 0))});
  }
  const auto classes = scores["per_class"].members();
  series.name = classes.size() == 2 ? classes.back().first : "the likeliest class";
  if (classes.size() == 2 && scores["positive_class"].given())
    series.name = scores["positive_class"].text();
  if (scores["micro_f1"].given()) series.name = "all labels";
  return draw({.kind = Chart::Kind::calibration,
               .title = "Calibration",
               .x_name = "predicted probability",
               .y_name = "how often it was true",
               .series = {series}});
}

}  // namespace

Html probability_cards(const JsonView& sample, const JsonView& scores) {
  return draw_roc(sample, scores) + draw_calibration(sample, scores);
}

}  // namespace gpurun::page
