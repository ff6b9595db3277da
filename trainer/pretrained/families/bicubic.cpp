#include "trainer/pretrained/families/bicubic.h"

#include <algorithm>
#include <cmath>

namespace gpurun::families {
namespace {

/// Keys's kernel, with a = -0.75.
double cubic_weight(double distance) {
  constexpr double kA = -0.75;
  const double d = std::abs(distance);
  return d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : kA * (((d - 5) * d + 8) * d - 4);
}

/// What each of `from` cells gives to cell `at` of `to`. The edges repeat.
std::vector<double> cubic_weights(std::int64_t from, std::int64_t to, std::int64_t at) {
  const double centre =
      (static_cast<double>(at) + 0.5) * static_cast<double>(from) / static_cast<double>(to) - 0.5;
  const auto below = static_cast<std::int64_t>(std::floor(centre));
  std::vector<double> weights(from);
  for (std::int64_t cell = below - 1; cell <= below + 2; ++cell) {
    weights[std::clamp<std::int64_t>(cell, 0, from - 1)] +=
        cubic_weight(centre - static_cast<double>(cell));
  }
  return weights;
}

}  // namespace

std::vector<float> bicubic_matrix(std::int64_t side, std::int64_t height, std::int64_t width) {
  std::vector<float> matrix(1 + side * side);
  matrix.front() = 1;
  for (std::int64_t cell = 0; cell < height * width; ++cell) {
    const std::vector<double> across = cubic_weights(side, width, cell % width);
    matrix.push_back(0);
    for (const double down : cubic_weights(side, height, cell / width)) {
      for (const double weight : across) matrix.push_back(static_cast<float>(down * weight));
    }
  }
  return matrix;
}

}  // namespace gpurun::families
