#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/core/json.h"
#include "trainer/data/encoders/number.h"

namespace gpurun {

/// What comes round again in a date: seven inputs for a week, a sine and a cosine for the others.
enum class Cycle { year, month, week, day };

/// Finds the cycles of the calendar that a column's training rows can teach.
class CycleFitter {
 public:
  void add(double seconds);
  [[nodiscard]] std::vector<Cycle> cycles() const;

 private:
  double first_ = NAN;
  double earliest_ = HUGE_VAL;
  double latest_ = -HUGE_VAL;
  unsigned varied_ = 0;  ///< A bit for each `Cycle` in which a row differs from the first.
};

/// A time, in seconds since 1970, becomes a number and its place in some cycles of the calendar.
struct DateEncoder {
  NumberEncoder trend;
  std::vector<Cycle>
      cycles;  ///< Their inputs come after the trend's, and are 0 for a missing time.

  [[nodiscard]] std::int64_t values() const;
  /// "trend, season, weekday"
  [[nodiscard]] std::string describe() const;
  void encode(std::span<const double> seconds, std::span<std::byte> records,
              RecordPlace place) const;

  void write(Json& json) const;
  [[nodiscard]] static DateEncoder read(const Json& json);

  /// As `NumberEncoder::export_to`.
  void export_to(onnx::Writer& graph, const std::string& cells, std::span<const double> declared,
                 onnx::Names& parts) const;
};

}  // namespace gpurun
