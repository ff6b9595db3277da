#include "trainer/data/encoders/scaling.h"

#include <vector>

#include "trainer/onnx/writer.h"

namespace gpurun {
namespace {

double quantile(std::span<const double> sorted, double share) {
  return sorted[static_cast<std::size_t>(
      std::lround(share * static_cast<double>(sorted.size() - 1)))];
}

/// The knee and the bound. All four arguments are values of one type.
std::string export_bend(onnx::Writer& graph, const std::string& scaled, const std::string& knee,
                        const std::string& bound, const std::string& one) {
  const std::string size = graph.node("Abs", {scaled});
  const std::string straight = graph.node("Min", {size, knee});
  const std::string beyond = graph.node("Add", {graph.node("Sub", {size, straight}), one});
  const std::string bent = graph.node("Add", {straight, graph.node("Log", {beyond})});
  return graph.node("Mul", {graph.node("Sign", {scaled}), graph.node("Min", {bent, bound})});
}

}  // namespace

Scaling fit_scaling(std::span<const double> sorted) {
  // The mean and deviation, as if the outer twentieths lay at their quantiles.
  Moments inner;
  for (const double value : sorted)
    inner.add(std::clamp(value, quantile(sorted, 0.05), quantile(sorted, 0.95)));
  Scaling scaling{.centre = inner.mean(), .scale = inner.scale()};
  const double rounding = 1e-13 * std::abs(scaling.centre);
  // What another value would mean, a constant has not taught the model.
  if (sorted.back() - sorted.front() <= rounding)
    return {.centre = scaling.centre, .knee = 0, .bound = 0};
  std::vector<double> distances;
  for (const double value : sorted) {
    const double distance = std::abs(value - scaling.centre);
    if (distance > rounding / 2) distances.push_back(distance);
  }
  std::ranges::sort(distances);
  if (distances.empty()) return scaling;
  if (quantile(sorted, 0.95) - quantile(sorted, 0.05) <= rounding)
    scaling.scale = distances[(distances.size() - 1) / 2];

  // The ordinary values end at the first wide gap. Beyond them there is room to extrapolate.
  constexpr double kHighestKnee = 20;
  double ordinary = 1;
  for (const double distance : distances) {
    const double size = distance / scaling.scale;
    if (size <= std::max(2 * ordinary, 4.0)) ordinary = std::max(ordinary, size);
  }
  scaling.knee = std::min(2.5 * ordinary, kHighestKnee);
  const double farthest = scaling(scaling.centre + distances.back());
  const bool has_two_values = std::ranges::all_of(
      sorted, [&](double value) { return value == sorted.front() || value == sorted.back(); });
  scaling.bound = has_two_values ? farthest : std::max(scaling.knee, farthest) + 2;
  return scaling;
}

std::string export_scaling(onnx::Writer& graph, const Scaling& scaling, const std::string& values) {
  const std::string centred = graph.node("Sub", {values, graph.scalar(scaling.centre)});
  std::string scaled = graph.node("Div", {centred, graph.scalar(scaling.scale)});
  if (scaling.knee >= kLargestScaled) return scaled;
  const std::string knee = graph.scalar(scaling.knee);
  const std::string bound = graph.scalar(scaling.bound);
  return export_bend(graph, scaled, knee, bound, graph.scalar(1.0));
}

std::string export_scalings(onnx::Writer& graph, std::span<const Scaling> scalings,
                            const std::string& values) {
  const auto each = [&](double Scaling::*field) {
    std::vector<double> all;
    for (const Scaling& scaling : scalings) all.push_back(scaling.*field);
    return graph.doubles(all);
  };
  const auto narrow = [&](const std::string& x) { return graph.cast(x, onnx::Type::float32); };
  const std::string centred = graph.node("Sub", {values, each(&Scaling::centre)});
  const std::string scaled = narrow(graph.node("Div", {centred, each(&Scaling::scale)}));
  const std::string knee = narrow(each(&Scaling::knee));
  const std::string bound = narrow(each(&Scaling::bound));
  return export_bend(graph, scaled, knee, bound, graph.scalar(1.0F));
}

}  // namespace gpurun
