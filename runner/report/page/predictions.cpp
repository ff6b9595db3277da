#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/core/units.h"
#include "runner/devices/system_file.h"
#include "runner/report/page/sections.h"
#include "runner/runs/json_view.h"

namespace gpurun::page {
namespace {

constexpr std::size_t kMostMatrixClasses = 16;

using Classes = std::vector<std::pair<std::string, JsonView>>;
using Matrix = std::vector<std::vector<std::int64_t>>;

/// Empty unless it is square, with a line for each class.
Matrix matrix_in(const JsonView& scores, std::size_t classes) {
  Matrix matrix;
  for (const JsonView& line : scores["confusion"].items()) {
    matrix.emplace_back();
    for (const JsonView& cell : line.items()) matrix.back().push_back(cell.count());
    if (matrix.back().size() != classes) return {};
  }
  return matrix.size() == classes ? matrix : Matrix();
}

/// The positions of all classes, or of those with the lowest F1 that have rows.
std::vector<std::size_t> shown_classes(const Classes& classes) {
  std::vector<std::size_t> shown(classes.size());
  std::iota(shown.begin(), shown.end(), 0);
  if (shown.size() <= kMostMatrixClasses) return shown;
  std::ranges::stable_sort(shown, {}, [&](std::size_t i) {
    return std::pair(classes[i].second["rows"].count() == 0, classes[i].second["f1"].or_zero());
  });
  shown.resize(kMostMatrixClasses);
  return shown;
}

Html draw_matrix(const Classes& classes, const Matrix& matrix) {
  Html head;
  Html body;
  std::size_t letters = 0;
  for (std::size_t actual = 0; actual < classes.size(); ++actual) {
    const std::string& name = classes[actual].first;
    letters = std::max(letters, name.size());
    head += html("<th scope='col' title='{0}'><span>{0}</span></th>", name);
    const double rows = std::max(classes[actual].second["rows"].or_zero(), 1.0);
    Html cells;
    for (std::size_t predicted = 0; predicted < classes.size(); ++predicted) {
      const std::int64_t count = matrix[actual][predicted];
      const double share = static_cast<double>(std::max<std::int64_t>(count, 0)) / rows;
      // The root lets a few mistakes show beside many hits.
      cells +=
          html("<td class='{}{}' style='--fill:{:.2f}' title='{:.1f}% of {} taken for {}'>{}</td>",
               count == 0            ? "none"
               : actual == predicted ? "hit"
                                     : "miss",
               share > 0.45 ? " full" : "", std::sqrt(share), 100 * share, name,
               classes[predicted].first, format_count(count));
    }
    body += html("<tr><th scope='row' title='{0}'><span>{0}</span></th>{1}</tr>\n", name, cells);
  }
  return card(
      "Confusion matrix", "actual down, predicted across",
      html("<div class='scroll'><table "
           "class='matrix{}{}'><thead><tr><td></td>{}</tr></thead><tbody>{}</tbody></table></div>",
           letters * classes.size() > 36 ? " upright" : "", classes.size() > 5 ? " dense" : "",
           head, body));
}

/// In place of a matrix that nobody could read.
Html list_mistakes(const Classes& classes, const Matrix& matrix) {
  std::vector<std::pair<std::size_t, std::size_t>> cells;
  for (std::size_t i = 0; i < matrix.size(); ++i) {
    for (std::size_t j = 0; j < matrix.size(); ++j) {
      if (i != j && matrix[i][j] > 0) cells.emplace_back(i, j);
    }
  }
  if (cells.empty()) return {};
  std::ranges::stable_sort(cells, {},
                           [&](const auto& cell) { return -matrix[cell.first][cell.second]; });
  cells.resize(std::min(cells.size(), kMostMatrixClasses));
  std::vector<Row> rows = {{"Actual", "Predicted", "Rows"}};
  for (const auto& [i, j] : cells)
    rows.push_back({classes[i].first, classes[j].first, format_count(matrix[i][j])});
  return card("Most frequent mistakes", "", table(rows, "llr"));
}

Html list_classes(const Classes& classes, bool of_labels) {
  std::vector<Row> rows = {{of_labels ? "Label" : "Class", "Rows", "Precision", "Recall", "F1"}};
  for (const std::size_t i : shown_classes(classes)) {
    const JsonView& score = classes[i].second;
    const auto figure = [&](const char* key) {
      return fmt::format("{:.3f}", score[key].or_zero());
    };
    rows.push_back({classes[i].first, format_count(score["rows"].count()), figure("precision"),
                    figure("recall"), meter(score["f1"].or_zero(), figure("f1"))});
  }
  const bool all = classes.size() <= kMostMatrixClasses;
  const std::string what = of_labels ? "labels" : "classes";
  return card(
      all ? capitalised(what) : "Weakest " + what,
      all ? "" : fmt::format("{} of {}", kMostMatrixClasses, format_count(std::ssize(classes))),
      table(rows, "lrrrr"));
}

Html draw_comparison(const JsonView& target, const std::string& split) {
  const std::vector<JsonView> actual = target["actual"].items();
  const std::vector<JsonView> predicted = target["predicted"].items();
  Series series{.colour = split};
  for (std::size_t i = 0; i < std::min(actual.size(), predicted.size()); ++i) {
    series.points.push_back({actual[i].or_zero(), predicted[i].or_zero()});
  }
  const std::string name = target["name"].text();
  return draw({.kind = Chart::Kind::agreement,
               .title = "Predicted against actual",
               .x_name = name.empty() ? "actual" : "actual " + name,
               .series = {series}});
}

Html list_errors(const JsonView& summary) {
  std::vector<Row> rows = {{""}, {"Rows"}, {"RMSE"}, {"MAE"}, {"R²"}, {"Loss"}};
  for (const char* split : {"validation", "test"}) {
    const JsonView scores = summary[split];
    if (!scores.given()) continue;
    rows[0].emplace_back(capitalised(split));
    rows[1].emplace_back(format_count(scores["rows"].count()));
    std::size_t row = 2;
    for (const char* key : {"rmse", "mae", "r2", "loss"}) {
      const std::optional<double> value = scores[key].number();
      rows[row++].emplace_back(value ? format_number(*value) : "–");
    }
  }
  return card("Errors", "RMSE and MAE are in the target’s units", table(rows, "lrr"));
}

Html show_answers(const RunFiles& run) {
  const JsonView sample = JsonView::parse(read_file_or_empty(run.folder / "sample.json"));
  if (sample["steps"].count() != run.summary["steps"].count()) return {};
  Html all;
  for (int number = 0; const JsonView& one : sample["answers"].items()) {
    all += card(fmt::format("Sample {}", ++number), "",
                html("<dl class='answer'><dt>Prompt</dt><dd>{}</dd><dt>Model</dt><dd>{}</dd>"
                     "<dt>Data</dt><dd>{}</dd></dl>",
                     one["prompt"].text(), one["answer"].text(), one["expected"].text()));
  }
  return section(
      "answers", "Sample answers",
      "The likeliest tokens after the start of some " + sample["split"].text() + " rows.", all);
}

}  // namespace

Html predictions_of(const RunFiles& run) {
  if (run.summary["tokens_per_second"].given()) return show_answers(run);
  const std::string split = run.last_split();
  const JsonView scores = run.summary[split];
  JsonView sample = JsonView::parse(read_file_or_empty(run.folder / "sample.json"));
  if (sample["split"].text() != split || sample["steps"].count() != run.summary["steps"].count())
    sample = {};
  std::string note = pluralize(scores["rows"].count(), split + " row");
  Html parts;
  if (const Classes classes = scores["per_class"].members(); !classes.empty()) {
    if (const Matrix matrix = matrix_in(scores, classes.size()); !matrix.empty()) {
      parts += classes.size() <= kMostMatrixClasses ? draw_matrix(classes, matrix)
                                                    : list_mistakes(classes, matrix);
    }
    parts += list_classes(classes, scores["micro_f1"].given()) + probability_cards(sample, scores);
  } else if (scores["rmse"].given()) {
    if (const std::vector<JsonView> targets = sample["targets"].items(); !targets.empty()) {
      for (const JsonView& target : targets) parts += draw_comparison(target, split);
      const std::int64_t drawn = std::ssize(targets.front()["actual"].items());
      if (drawn < scores["rows"].count()) note += fmt::format(", of which {} are drawn", drawn);
    }
    parts += list_errors(run.summary);
  }
  return section("predictions", "Predictions", "On " + note + ".", cards(parts));
}

}  // namespace gpurun::page
