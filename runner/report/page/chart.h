#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runner/report/page/html.h"

namespace gpurun::page {

struct Point {
  double x = 0;
  double y = 0;
  double weight = 0;  ///< In a calibration: the answers that it stands for.
};

struct Series {
  std::string name;    ///< For the legend; one without a name is left out of it.
  std::string colour;  ///< A class of the style sheet.
  std::vector<Point> points;
};

struct Chart {
  enum class Kind {
    lines,
    dots,         ///< Over the `categories`.
    agreement,    ///< Dots around the line on which x equals y.
    roc,          ///< Lines from 0 to 1 on both sides, above that line.
    calibration,  ///< Likewise around it, with dots that grow with their weight.
  };
  Kind kind = Kind::lines;
  std::string title;
  std::string metric;  ///< The key of what y is.
  std::string x_name;
  std::string y_name;          ///< If the title does not say it.
  std::vector<Series> series;  ///< The last lies on top.
  std::vector<std::string> categories;
  std::optional<double> kept;  ///< The x of the weights that were kept.
};

/// A card with the chart as SVG, which takes any width without scaling its text. Nothing if it has
/// no point.
[[nodiscard]] Html draw(const Chart& chart);

}  // namespace gpurun::page
