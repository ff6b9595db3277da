#include "runner/report/page/axis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace gpurun::page {
namespace {

constexpr double kMostSteps = 5;
constexpr int kMostPowers = 7;
constexpr double kLogarithmicFrom = 50;  ///< The ratio of the ends.
constexpr double kHuge = 1e300;

/// 1, 2 or 5 times a power of ten.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) return factor * power;
  }
  return 10 * power;
}

/// `size` is that of the largest label, so that all have one unit.
std::string tick_label(double value, double size) {
  if (value == 0) return "0";
  if (size >= 1e9 || size < 1e-4) return fmt::format("{:.6g}", value);
  if (size >= 1e6) return fmt::format("{:.6g}M", value / 1e6);
  return size >= 1e4 ? fmt::format("{:.6g}k", value / 1e3) : fmt::format("{:.7g}", value);
}

}  // namespace

Axis::Axis(double least, double most, Options options)
    : low_(std::clamp(least, -kHuge, kHuge)), high_(std::clamp(most, -kHuge, kHuge)) {
  const double size = std::max(std::abs(low_), std::abs(high_));
  if (high_ - low_ <= size * 1e-5 || size < 1 / kHuge) {
    const double margin = options.whole      ? std::max(1.0, size * 1e-5)
                          : size < 1 / kHuge ? 1
                                             : size / 20;
    low_ -= margin;
    high_ += options.percent && high_ == 1 ? 0 : margin;
  }
  logarithmic_ = options.may_be_logarithmic && low_ > 1 / kHuge && high_ / low_ >= kLogarithmicFrom;
  if (logarithmic_) {
    divide_by_powers();
  } else {
    divide_evenly(options);
  }
}

Axis::Axis(const std::vector<std::string>& labels)
    : low_(-0.5), high_(static_cast<double>(labels.size()) - 0.5) {
  for (const std::string& label : labels)
    ticks_.push_back({static_cast<double>(ticks_.size()), label});
}

void Axis::divide_evenly(const Options& options) {
  const double step = std::max(round_step((high_ - low_) / kMostSteps), options.whole ? 1.0 : 0.0);
  constexpr double kSlack = 1e-9;
  const double first =
      options.tight ? std::ceil(low_ / step - kSlack) : std::floor(low_ / step + kSlack);
  const double last =
      options.tight ? std::floor(high_ / step + kSlack) : std::ceil(high_ / step - kSlack);
  if (!options.tight) {
    low_ = first * step;
    high_ = last * step;
  }
  for (int i = 0; first + i <= last; ++i) {
    const double value = (first + i) * step;
    ticks_.push_back({value, options.percent ? fmt::format("{:.6g}%", 100 * value + 0.0)
                                             : tick_label(value, std::max(-low_, high_))});
  }
}

void Axis::divide_by_powers() {
  const auto first = static_cast<int>(std::floor(std::log10(low_)));
  const auto last = static_cast<int>(std::ceil(std::log10(high_)));
  low_ = std::max(std::pow(10, first), low_ / 2);
  high_ = std::min(std::pow(10, last), high_ * 2);
  const int step = (last - first - 1) / kMostPowers + 1;
  for (int power = first; power <= last; power += step) {
    const double value = std::pow(10, power);
    if (value >= low_ && value <= high_) ticks_.push_back({value, tick_label(value, value)});
  }
}

double Axis::place(double value) const {
  const double fraction =
      logarithmic_ ? (std::log(value) - std::log(low_)) / (std::log(high_) - std::log(low_))
                   : (value - low_) / (high_ - low_);
  return 100 * std::clamp(fraction, 0.0, 1.0);
}

}  // namespace gpurun::page
