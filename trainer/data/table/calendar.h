#pragma once

#include <cmath>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "trainer/data/preprocessing.h"

namespace gpurun {

/// Finds the cycles of the calendar that a column's training rows can teach.
class CycleWatch {
 public:
  void add(double seconds);
  [[nodiscard]] std::vector<Cycle> cycles() const;

 private:
  double first_ = NAN;
  double earliest_ = HUGE_VAL;
  double latest_ = -HUGE_VAL;
  unsigned varied_ = 0;  ///< A bit for each `Cycle` in which a row differs from the first.
};

/// Sets the inputs of `cycles` for a time, from `record`'s value `position` on; to zeros for NaN.
void put_cycles(std::span<const Cycle> cycles, double seconds, std::span<std::byte> record,
                std::size_t position);

/// "trend, season, weekday"
[[nodiscard]] std::string describe(std::span<const Cycle> cycles);

}  // namespace gpurun
