#pragma once

#include "trainer/backend/cpu/kernels/vectors.h"

// The transforms of F(4x4, 3x3), from Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks". They evaluate polynomials at 0, +-a, +-b and infinity. With a and b near each other's
// inverse, the rounding error is several times smaller than with the paper's 1 and 2.
namespace gpurun::cpu {

template <typename Set>
struct Winograd {
  using Vector = decltype(load<Set>(nullptr));
  template <std::size_t Count>
  using Line = std::array<Vector, Count>;

  static constexpr float kA = 0.625F, kA2 = kA * kA;
  static constexpr float kB = 1.5F, kB2 = kB * kB;
  // For each point, 1 / the product of its distances to the others.
  static constexpr float kAtZero = 1 / (kA2 * kB2);
  static constexpr float kAtA = 1 / (2 * kA2 * (kA2 - kB2));
  static constexpr float kAtB = 1 / (2 * kB2 * (kB2 - kA2));

  /// An input's points.
  [[gnu::always_inline]] static void convert(const Line<6>& d, Line<6>& to) {
    const Vector even_a = d[4] - kB2 * d[2];
    const Vector odd_a = d[3] - kB2 * d[1];
    const Vector even_b = d[4] - kA2 * d[2];
    const Vector odd_b = d[3] - kA2 * d[1];
    to = {kA2 * kB2 * d[0] + (d[4] - (kA2 + kB2) * d[2]),
          even_a + kA * odd_a,
          even_a - kA * odd_a,
          even_b + kB * odd_b,
          even_b - kB * odd_b,
          kA2 * kB2 * d[1] + (d[5] - (kA2 + kB2) * d[3])};
  }

  /// A filter's points.
  [[gnu::always_inline]] static void convert(const Line<3>& g, Line<6>& to) {
    const Vector even_a = g[0] + kA2 * g[2];
    const Vector even_b = g[0] + kB2 * g[2];
    to = {kAtZero * g[0],
          kAtA * (even_a + kA * g[1]),
          kAtA * (even_a - kA * g[1]),
          kAtB * (even_b + kB * g[1]),
          kAtB * (even_b - kB * g[1]),
          g[2]};
  }

  /// The outputs, from the products' points.
  [[gnu::always_inline]] static void convert(const Line<6>& m, Line<4>& to) {
    const Vector even_a = m[1] + m[2];
    const Vector odd_a = m[1] - m[2];
    const Vector even_b = m[3] + m[4];
    const Vector odd_b = m[3] - m[4];
    to = {m[0] + even_a + even_b, kA * odd_a + kB * odd_b, kA2 * even_a + kB2 * even_b,
          m[5] + kA * kA2 * odd_a + kB * kB2 * odd_b};
  }

  /// The transpose of that: the gradient's points.
  [[gnu::always_inline]] static void convert(const Line<4>& y, Line<6>& to) {
    const Vector even_a = y[0] + kA2 * y[2];
    const Vector odd_a = y[1] + kA2 * y[3];
    const Vector even_b = y[0] + kB2 * y[2];
    const Vector odd_b = y[1] + kB2 * y[3];
    to = {y[0], even_a + kA * odd_a, even_a - kA * odd_a, even_b + kB * odd_b, even_b - kB * odd_b,
          y[3]};
  }

  /// The transpose of a filter's: its gradient, from the points'.
  [[gnu::always_inline]] static void convert(const Line<6>& u, Line<3>& to) {
    const Vector even_a = kAtA * (u[1] + u[2]);
    const Vector even_b = kAtB * (u[3] + u[4]);
    to = {kAtZero * u[0] + even_a + even_b, kA * kAtA * (u[1] - u[2]) + kB * kAtB * (u[3] - u[4]),
          u[5] + kA2 * even_a + kB2 * even_b};
  }

  /// Converts a square along both axes, with read(cell, channel) and write(cell, channel, vector).
  /// Instead of a short tail, the last vector overlaps the one before.
  template <std::size_t From, std::size_t To, typename Read, typename Write>
  [[gnu::always_inline]] static void convert_square(Index channels, Read read, Write write) {
    for (Index done = 0; done < channels; done += Set::kLanes) {
      const Index channel = std::min(done, channels - Set::kLanes);
      std::array<Line<To>, From> half;
      Line<From> line;
      for (std::size_t i = 0; i < From; ++i) {
#pragma GCC unroll 6
        for (std::size_t j = 0; j < From; ++j) line[j] = read(i * From + j, channel);
        convert(line, half[i]);
      }
      for (std::size_t j = 0; j < To; ++j) {
#pragma GCC unroll 6
        for (std::size_t i = 0; i < From; ++i) line[i] = half[i][j];
        Line<To> result;
        convert(line, result);
#pragma GCC unroll 6
        for (std::size_t i = 0; i < To; ++i) write(i * To + j, channel, result[i]);
      }
    }
  }

  template <std::size_t Side>
  static void spread(const Square<const float, Side>& cells, const Points& points) {
    convert_square<Side, 6>(
        points.channels,
        [&](std::size_t i, Index channel) { return load<Set>(cells[i] + channel); },
        [points](std::size_t i, Index channel, Vector value) {
          store<Set>(points.first + static_cast<Index>(i) * points.stride + channel, value);
        });
  }

  template <std::size_t Side>
  static void gather(const Points& points, const float* bias, bool relu,
                     const Square<float, Side>& cells) {
    convert_square<6, Side>(
        points.channels,
        [points](std::size_t i, Index channel) {
          return load<Set>(points.first + static_cast<Index>(i) * points.stride + channel);
        },
        [&cells, bias, relu](std::size_t i, Index channel, Vector value) {
          if (bias != nullptr) value += load<Set>(bias + channel);
          store<Set>(cells[i] + channel, relu ? rectify<Set>(value) : value);
        });
  }

  static void gather_weights(const Points& points, const Square<float, 3>& taps) {
    gather<3>(points, nullptr, false, taps);
  }
};

}  // namespace gpurun::cpu
