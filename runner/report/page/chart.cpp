#include "runner/report/page/chart.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "common/core/units.h"
#include "runner/report/page/axis.h"

namespace gpurun::page {
namespace {

constexpr std::size_t kMostPoints = 400;
constexpr std::size_t kMostMarkedPoints = 12;
constexpr std::size_t kMostReadings = 50;

struct Frame {
  Axis x;
  Axis y;

  [[nodiscard]] double left(const Point& point) const { return x.place(point.x); }
  [[nodiscard]] double top(const Point& point) const { return 100 - y.place(point.y); }
};

bool is_of_shares(const Chart& chart) {
  return chart.kind == Chart::Kind::roc || chart.kind == Chart::Kind::calibration;
}

std::optional<Frame> frame_of(const Chart& chart) {
  Point least{HUGE_VAL, HUGE_VAL};
  Point most{-HUGE_VAL, -HUGE_VAL};
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      least = {std::min(least.x, point.x), std::min(least.y, point.y)};
      most = {std::max(most.x, point.x), std::max(most.y, point.y)};
    }
  }
  if (least.x > most.x) return std::nullopt;
  if (is_of_shares(chart)) {
    const Axis both(0, 1, {.percent = true});
    return Frame{both, both};
  }
  if (chart.kind == Chart::Kind::agreement) {
    const Axis both(std::min(least.x, least.y), std::max(most.x, most.y), {});
    return Frame{both, both};
  }
  const Axis y(least.y, most.y,
               {.percent = chart.metric == "accuracy" && most.y <= 1,
                .may_be_logarithmic = chart.metric == "loss"});
  if (chart.kind == Chart::Kind::dots) return Frame{Axis(chart.categories), y};
  return Frame{Axis(least.x, most.x, {.whole = true, .tight = true}), y};
}

/// The ends, and the lowest and highest point of each stretch between, so that no spike is lost.
std::vector<Point> thinned(const std::vector<Point>& points) {
  if (points.size() <= kMostPoints) return points;
  std::vector<Point> kept = {points.front()};
  const auto stretch = static_cast<std::ptrdiff_t>(2 * points.size() / kMostPoints + 1);
  for (auto first = points.begin(); first != points.end();) {
    const auto last = first + std::min(stretch, points.end() - first);
    const auto [low, high] = std::ranges::minmax_element(first, last, {}, &Point::y);
    kept.insert(kept.end(), {*std::min(low, high), *std::max(low, high)});
    first = last;
  }
  kept.push_back(points.back());
  return kept;
}

Html draw_grid(const Chart& chart, const Frame& frame) {
  Html grid;
  for (const Axis::Tick& tick : frame.y.ticks()) {
    grid += html(
        "<line class='rule' x2='100%' y1='{0:.2f}%' y2='{0:.2f}%'/>"
        "<text class='y' dx='-8' y='{0:.2f}%'>{1}</text>",
        100 - frame.y.place(tick.value), tick.label);
  }
  for (const Axis::Tick& tick : frame.x.ticks()) {
    grid +=
        html("<text x='{:.2f}%' y='100%' dy='19'>{}</text>", frame.x.place(tick.value), tick.label);
  }
  grid += html("<text x='50%' y='100%' dy='36'>{}</text>", chart.x_name);
  if (!chart.y_name.empty()) grid += html("<text class='side' dy='-12'>{}</text>", chart.y_name);
  if (chart.kind == Chart::Kind::agreement || is_of_shares(chart))
    grid += html("<line class='guide' y1='100%' x2='100%'/>");
  if (chart.kept) {
    grid += html(
        "<line class='guide' x1='{0:.2f}%' x2='{0:.2f}%' y2='100%'/><text x='{0:.2f}%' "
        "dy='-6'>kept</text>",
        frame.x.place(*chart.kept));
  }
  return grid;
}

/// The area of a dot goes by its weight, so that a few answers do not look like a trend.
Html draw_weighted_dots(const Frame& frame, const Series& series) {
  const double most = std::max(std::ranges::max(series.points, {}, &Point::weight).weight, 1.0);
  Html dots;
  for (const Point& point : series.points) {
    dots += html(
        "<circle cx='{:.2f}%' cy='{:.2f}%' r='{:.1f}'><title>{}: {:.1f}% expected, {:.1f}% "
        "true</title></circle>",
        frame.left(point), frame.top(point), 2.5 + 7 * std::sqrt(point.weight / most),
        pluralize(std::llround(point.weight), "answer"), 100 * point.x, 100 * point.y);
  }
  return dots;
}

Html draw_dots(const Chart& chart, const Frame& frame, const Series& series) {
  const bool all = chart.kind != Chart::Kind::lines ||
                   (series.points.size() <= kMostMarkedPoints && !series.name.empty());
  Html dots;
  for (const Point& point : series.points) {
    if (!all && &point != &series.points.back()) continue;
    dots += html("<circle cx='{:.2f}%' cy='{:.2f}%' r='{}'/>", frame.left(point), frame.top(point),
                 chart.kind == Chart::Kind::dots || series.points.size() == 1 ? 4.5 : 2.75);
  }
  return dots;
}

Html draw_series(const Chart& chart, const Frame& frame, const Series& series) {
  Html marks;
  const bool line = chart.kind == Chart::Kind::lines || is_of_shares(chart);
  if (line && series.points.size() > 1) {
    std::string path;
    for (const Point& point : thinned(series.points)) {
      path += fmt::format("{:.2f},{:.2f} ", frame.left(point), frame.top(point));
    }
    marks +=
        html("<svg viewBox='0 0 100 100' preserveAspectRatio='none'><polyline points='{}'/></svg>",
             path);
  }
  if (chart.kind == Chart::Kind::calibration) marks += draw_weighted_dots(frame, series);
  if (!is_of_shares(chart)) marks += draw_dots(chart, frame, series);
  return html("<g class='series {}'>{}</g>\n", series.colour, marks);
}

/// Strips that give the values under the pointer.
Html draw_readings(const Chart& chart, const Frame& frame) {
  std::map<double, std::string> readings;
  for (auto series = chart.series.rbegin(); series != chart.series.rend(); ++series) {
    if (series->name.empty()) continue;
    for (const Point& point : series->points) {
      readings[point.x] +=
          fmt::format("\n{}: {}", series->name, format_metric(chart.metric, point.y));
    }
  }
  Html strips;
  const std::size_t stride = readings.size() / (kMostReadings + 1) + 1;
  const double width = 100.0 * static_cast<double>(stride) /
                       static_cast<double>(std::max<std::size_t>(readings.size(), 5) - 1);
  std::size_t left = readings.size();
  for (const auto& [x, text] : readings) {
    if (--left % stride != 0) continue;
    const double start = std::max(frame.x.place(x) - width / 2, 0.0);
    strips +=
        html("<rect x='{:.2f}%' width='{:.2f}%' height='100%'><title>{} {:.10g}{}</title></rect>",
             start, std::min(frame.x.place(x) + width / 2, 100.0) - start, chart.x_name, x, text);
  }
  return strips;
}

}  // namespace

Html draw(const Chart& chart) {
  const std::optional<Frame> frame = frame_of(chart);
  if (!frame) return {};
  Html legend;
  Html picture = draw_grid(chart, *frame);
  for (const Series& series : chart.series) {
    if (series.points.empty()) continue;
    picture += draw_series(chart, *frame, series);
    if (!series.name.empty())
      legend = html("<span class='key {}'>{}</span>", series.colour, series.name) + legend;
  }
  if (chart.kind == Chart::Kind::lines) picture += draw_readings(chart, *frame);
  const Html scale = frame->y.is_logarithmic() ? html(" <small>log scale</small>") : Html();
  const char* shape = chart.kind == Chart::Kind::agreement ? " cloud" : "";
  if (is_of_shares(chart))
    shape = chart.kind == Chart::Kind::roc ? " shares roc" : " shares calibration";
  return card(Html(chart.title) + scale, legend,
              html("<div class='plot{}'><svg role='img' aria-label='{}'>{}</svg></div>", shape,
                   chart.title, picture));
}

}  // namespace gpurun::page
