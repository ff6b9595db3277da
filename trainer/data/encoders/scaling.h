#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>

namespace gpurun {

namespace onnx {
class Writer;
}

/// No training row comes near it. It keeps a wild value in another row from overflowing.
inline constexpr double kLargestScaled = 1e15;

/// How a number becomes an input: (value - centre) / scale, which beyond `knee` grows only by its
/// logarithm, and stops at `bound`. So one wild value cannot swamp the rest.
struct Scaling {
  double centre = 0;
  double scale = 1;
  double knee = kLargestScaled;
  double bound = kLargestScaled;

  [[nodiscard]] bool is_valid() const { return scale > 0 && knee >= 0 && bound >= 0; }
  [[nodiscard]] double operator()(double value) const {
    const double scaled = (value - centre) / scale;
    const double size = std::abs(scaled);
    if (size <= knee && size <= bound) return scaled;
    const double bent = size <= knee ? size : knee + std::log1p(size - knee);
    return std::copysign(std::min(bent, bound), scaled);
  }
};

/// Without a knee, as a target is scaled.
[[nodiscard]] inline float standardise(double value, double mean, double scale) {
  return static_cast<float>(std::clamp((value - mean) / scale, -kLargestScaled, kLargestScaled));
}

/// By the quantiles of a column's values, which are `sorted` and not empty.
[[nodiscard]] Scaling fit_scaling(std::span<const double> sorted);

/// As `Scaling` does it to doubles, in an ONNX graph.
[[nodiscard]] std::string export_scaling(onnx::Writer& graph, const Scaling& scaling,
                                         const std::string& values);
/// Likewise with one for each place along the last axis. The result is float32.
[[nodiscard]] std::string export_scalings(onnx::Writer& graph, std::span<const Scaling> scalings,
                                          const std::string& values);

/// The mean and spread of a stream of numbers, by Welford's method, which a large offset such as
/// that of timestamps does not upset.
class Moments {
 public:
  void add(double value) {
    const double step = value - mean_;
    mean_ += step / static_cast<double>(++count_);
    squares_ += step * (value - mean_);
  }

  [[nodiscard]] std::int64_t count() const { return count_; }
  [[nodiscard]] double mean() const { return mean_; }
  /// The standard deviation of the population, or 1 where that is 0.
  [[nodiscard]] double scale() const {
    const double deviation = count_ > 0 ? std::sqrt(squares_ / static_cast<double>(count_)) : 0;
    return deviation > 0 ? deviation : 1;
  }
  [[nodiscard]] bool overflowed() const { return !std::isfinite(squares_); }

 private:
  std::int64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

}  // namespace gpurun
