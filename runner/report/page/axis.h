#pragma once

#include <string>
#include <vector>

namespace gpurun::page {

/// Where values lie along one side of a chart.
class Axis {
 public:
  struct Tick {
    double value = 0;
    std::string label;
  };
  struct Options {
    bool percent = false;  ///< 0.5 is labelled 50%.
    bool whole = false;    ///< Only whole numbers are labelled.
    bool tight = false;    ///< It ends at the values, and not at the ticks beyond them.
    bool may_be_logarithmic = false;
  };

  /// For finite values from `least` to `most`.
  Axis(double least, double most, Options options);
  /// The labels stand for 0, 1, 2, ...
  explicit Axis(const std::vector<std::string>& labels);

  /// From 0 to 100.
  [[nodiscard]] double place(double value) const;
  [[nodiscard]] const std::vector<Tick>& ticks() const { return ticks_; }
  [[nodiscard]] bool is_logarithmic() const { return logarithmic_; }

 private:
  void divide_evenly(const Options& options);
  void divide_by_powers();

  double low_;
  double high_;
  bool logarithmic_ = false;
  std::vector<Tick> ticks_;
};

}  // namespace gpurun::page
