#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <vector>

namespace gpurun::conformance {

using Count = std::int64_t;
/// A tensor of any type, row-major. float64 holds every float32 and int32 exactly.
using Values = std::vector<double>;

inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
/// Lengths on both sides of the vector widths and block sizes that kernels use.
inline constexpr std::array<Count, 12> kWidths = {1, 2, 3, 7, 8, 15, 16, 17, 31, 33, 64, 130};

[[nodiscard]] Count count_of(const Values& values);
[[nodiscard]] Values slice(const Values& values, Count first, Count count);
[[nodiscard]] Values joined(Values first, const Values& second);
/// The sum, element by element. An empty `second`, like an absent operand, adds nothing.
[[nodiscard]] Values plus(Values first, const Values& second);
[[nodiscard]] Values minus(Values first, const Values& second);
[[nodiscard]] Values times(Values values, double factor);
/// The nearest float32 values.
[[nodiscard]] Values rounded(Values values);
/// The nearest values with eight significant bits, ties to even.
[[nodiscard]] Values rounded_to_bf16(Values values);

/// The shape of a matrix.
struct Extent {
  Count rows = 0;
  Count columns = 0;

  [[nodiscard]] Count count() const { return rows * columns; }
};

/// Random shapes and values, the same on every platform and in every run.
class Draw {
 public:
  [[nodiscard]] Count between(Count low, Count high);
  [[nodiscard]] Count one_of(std::initializer_list<Count> choices);
  [[nodiscard]] Count width();
  [[nodiscard]] bool coin() { return between(0, 1) == 1; }

  /// Every width with a few rows, a single row, and shapes that are worth several threads.
  [[nodiscard]] std::vector<Extent> extents();

  /// Odd multiples of 2^-16 in (-1, 1): exact in float32, and never on a kink at zero.
  [[nodiscard]] Values values(Count count);
  /// As `values`, or none.
  [[nodiscard]] Values values_if(bool present, Count count) { return values(present ? count : 0); }
  /// Exact in float32, in (0.5, 1.5).
  [[nodiscard]] Values positive(Count count);
  /// Whole numbers from `low` to `high`.
  [[nodiscard]] Values integers(Count count, Count low, Count high);
  /// Values of both signs, at least 2^-10 apart, so that no maximum is a tie.
  [[nodiscard]] Values distinct(Count count);

 private:
  std::uint64_t counter_ = 0;
};

}  // namespace gpurun::conformance
