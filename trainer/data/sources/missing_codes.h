#pragma once

#include <vector>

// Numbers such as -999 that stand for "missing".
namespace gpurun {

/// Removes from the ends of `sorted` the values that stand apart as -999, -1 or 99999 do where they
/// mean that, and returns them. A cap that the other values run up to is none.
[[nodiscard]] std::vector<double> take_missing_codes(std::vector<double>& sorted);

/// In deviations, how far a target's ordinary values lie from their mean.
inline constexpr double kTargetReach = 6;

/// Whether a value of a later file may be one, in a column whose training rows lie within `reach`
/// of `centre`.
[[nodiscard]] bool is_unseen_code(double value, double centre, double reach);

}  // namespace gpurun
