#include <algorithm>

#include "common/core/units.h"
#include "runner/report/page/sections.h"

namespace gpurun::page {
namespace {

constexpr std::size_t kMostShownColumns = 15;

Html compare_with_baseline(const RunFiles& run) {
  const std::string split = run.last_split();
  const JsonView baseline = run.summary["baseline"][split];
  std::vector<Row> rows = {{capitalised(split), "This model", "Trivial model"}};
  for (const auto& [key, trivial] : baseline.members()) {
    const std::optional<double> own = run.summary[split][key].number();
    if (key == "rows" || !own || !trivial.number()) continue;
    rows.push_back({capitalised(run.score_name(key)), html("<b>{}</b>", format_metric(key, *own)),
                    format_metric(key, trivial.or_zero())});
  }
  if (rows.size() == 1) return {};
  return card("Against a trivial model",
              baseline["rmse"].given() ? "which always answers the mean"
                                       : "which always answers the likeliest",
              html("<div class='baseline'>{}</div>", table(rows, "lrr")));
}

Html draw_importance(const RunFiles& run) {
  const auto columns = run.summary["importance"].members();
  if (columns.empty()) return {};
  const double most = columns.front().second.or_zero();
  const std::size_t shown = std::min(columns.size(), kMostShownColumns);
  Html bars;
  for (std::size_t i = 0; i < shown; ++i) {
    const double rise = columns[i].second.or_zero();
    bars += html("<dt title='{0}'>{0}</dt><dd>{1}</dd>", columns[i].first,
                 meter(most > 0 ? rise / most : 0, fmt::format("{:.4f}", rise)));
  }
  const Html part = shown < columns.size() ? html(" <small>the first {} of {}</small>", shown,
                                                  format_count(std::ssize(columns)))
                                           : Html();
  return card(Html("Importance of the columns") + part, "rise in validation loss when shuffled",
              html("<dl class='importance'>{}</dl>", bars));
}

}  // namespace

Html merit_of(const RunFiles& run) {
  return section("merit", "What it has learnt", "",
                 cards(compare_with_baseline(run) + draw_importance(run)));
}

}  // namespace gpurun::page
