#include "tests/conformance/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gpurun::conformance {
namespace {

bool within(double actual, double expected, double tolerance, double scale) {
  if (std::isnan(expected)) return std::isnan(actual);
  return std::abs(actual - expected) <= tolerance * (std::abs(expected) + scale);
}

testing::AssertionResult compare(const Values& actual, const Values& expected, double tolerance,
                                 double scale) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " elements, not " << expected.size();
  }
  Count wrong = 0;
  Count first = 0;
  for (Count i = 0; i < count_of(actual); ++i) {
    if (within(actual[i], expected[i], tolerance, scale)) continue;
    if (wrong++ == 0) first = i;
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure()
         << fmt::format("{} of {} elements are wrong; element {} is {:.9g}, not {:.9g}", wrong,
                        actual.size(), first, actual[first], expected[first]);
}

}  // namespace

double sum_scale(Count terms) { return std::sqrt(static_cast<double>(terms)); }

testing::AssertionResult close(const Values& actual, const Values& expected, double scale) {
  return compare(actual, expected, kTolerance, scale);
}

testing::AssertionResult close_in_bf16(const Values& actual, const Values& expected, double scale,
                                       const Values& earlier) {
  Values unrounded = actual;
  for (std::size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    const double size = std::abs(expected[i]) + (earlier.empty() ? 0 : std::abs(earlier[i]));
    if (std::isnan(size)) continue;
    unrounded[i] -=
        std::clamp(actual[i] - expected[i], -kBf16Rounding * size, kBf16Rounding * size);
  }
  return close(unrounded, expected, scale);
}

testing::AssertionResult same(const Values& actual, const Values& expected) {
  return compare(actual, expected, 0, 0);
}

testing::AssertionResult is_gradient(const Values& dx,
                                     const std::function<Values(const Values&)>& forward,
                                     const Values& x, const Values& dy, double scale) {
  // Smaller than the distance from any drawn value to a kink.
  constexpr double kStep = 1e-6;
  const Count probes = std::min<Count>(count_of(x), count_of(x) < 4096 ? 12 : 3);
  for (Count probe = 0; probe < probes; ++probe) {
    const Count i = probe * (count_of(x) - 1) / std::max<Count>(probes - 1, 1);
    Values moved = x;
    moved[i] = x[i] + kStep;
    const Values above = forward(moved);
    moved[i] = x[i] - kStep;
    const Values below = forward(moved);
    double slope = 0;
    for (Count j = 0; j < count_of(dy); ++j) slope += dy[j] * (above[j] - below[j]) / (2 * kStep);
    if (!within(dx.at(i), slope, kTolerance, scale)) {
      return testing::AssertionFailure() << fmt::format(
                 "element {} is {:.9g}; finite differences give {:.9g}", i, dx[i], slope);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace gpurun::conformance
