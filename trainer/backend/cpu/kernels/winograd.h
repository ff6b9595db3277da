#pragma once

#include "trainer/backend/cpu/kernels/vectors.h"

// The transforms of F(4x4, 3x3) and F(2x2, 5x5), from Lavin and Gray, "Fast Algorithms for
// Convolutional Neural Networks". They evaluate polynomials at 0, +-a, +-b and infinity. With a and
// b near each other's inverse, the rounding error is several times smaller than with the paper's 1
// and 2.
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

  struct InputPoints {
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
  };

  [[gnu::always_inline]] static Line<6> weigh(const Line<6>& p) {
    return {kAtZero * p[0], kAtA * p[1], kAtA * p[2], kAtB * p[3], kAtB * p[4], p[5]};
  }

  /// A polynomial's values: the points of a gradient, or if `Weighed`, of a filter.
  template <bool Weighed>
  struct Values {
    /// Of every other term from `First` on, at the root of `square`.
    template <std::size_t First, std::size_t Count>
    [[gnu::always_inline]] static Vector half(const Line<Count>& terms, float square) {
      if constexpr (First + 2 >= Count) {
        return terms[First];
      } else {
        return terms[First] + square * half<First + 2>(terms, square);
      }
    }

    template <std::size_t Count>
    [[gnu::always_inline]] static void convert(const Line<Count>& terms, Line<6>& to) {
      const Vector even_a = half<0>(terms, kA2);
      const Vector odd_a = half<1>(terms, kA2);
      const Vector even_b = half<0>(terms, kB2);
      const Vector odd_b = half<1>(terms, kB2);
      to = {terms[0],
            even_a + kA * odd_a,
            even_a - kA * odd_a,
            even_b + kB * odd_b,
            even_b - kB * odd_b,
            terms[Count - 1]};
      if constexpr (Weighed) to = weigh(to);
    }
  };

  /// The transpose of that: the outputs from their points, or if `Weighed`, a filter's gradient.
  template <bool Weighed>
  struct PowerSums {
    template <std::size_t Count>
    [[gnu::always_inline]] static void convert(const Line<6>& points, Line<Count>& to) {
      const Line<6> p = Weighed ? weigh(points) : points;
      const Line<2> of_a = {p[1] + p[2], p[1] - p[2]};
      const Line<2> of_b = {p[3] + p[4], p[3] - p[4]};
      float a = 1;
      float b = 1;
#pragma GCC unroll 5
      for (std::size_t i = 0; i < Count; ++i) {
        const Vector near = i + 1 == Count ? p[5] + a * of_a[i % 2] : a * of_a[i % 2];
        to[i] = near + b * of_b[i % 2];
        a *= kA;
        b *= kB;
      }
      to[0] += p[0];
    }
  };

  /// Converts a square along both axes, with read(cell, channel) and write(cell, channel, vector).
  /// Instead of a short tail, the last vector overlaps the one before.
  template <typename Transform, std::size_t From, std::size_t To, typename Read, typename Write>
  [[gnu::always_inline]] static void convert_square(Index channels, Read read, Write write) {
    for (Index done = 0; done < channels; done += Set::kLanes) {
      const Index channel = std::min(done, channels - Set::kLanes);
      std::array<Line<To>, From> half;
      Line<From> line;
      // Unrolled, it would keep the addresses of all cells in registers that the values need.
#pragma GCC unroll 1
      for (std::size_t i = 0; i < From; ++i) {
#pragma GCC unroll 6
        for (std::size_t j = 0; j < From; ++j) line[j] = read(i * From + j, channel);
        Transform::convert(line, half[i]);
      }
      for (std::size_t j = 0; j < To; ++j) {
#pragma GCC unroll 6
        for (std::size_t i = 0; i < From; ++i) line[i] = half[i][j];
        Line<To> result;
        Transform::convert(line, result);
#pragma GCC unroll 6
        for (std::size_t i = 0; i < To; ++i) write(i * To + j, channel, result[i]);
      }
    }
  }

  template <typename Transform, std::size_t Side>
  static void spread(const Square<const float, Side>& cells, const Points& points) {
    convert_square<Transform, Side, 6>(
        points.channels,
        [&](std::size_t i, Index channel) { return load<Set>(cells[i] + channel); },
        [points](std::size_t i, Index channel, Vector value) {
          store<Set>(points.first + static_cast<Index>(i) * points.stride + channel, value);
        });
  }

  template <typename Transform, std::size_t Side>
  static void gather(const Points& points, const float* bias, bool relu,
                     const Square<float, Side>& cells) {
    convert_square<Transform, 6, Side>(
        points.channels,
        [points](std::size_t i, Index channel) {
          return load<Set>(points.first + static_cast<Index>(i) * points.stride + channel);
        },
        [&cells, bias, relu](std::size_t i, Index channel, Vector value) {
          if (bias != nullptr) value += load<Set>(bias + channel);
          store<Set>(cells[i] + channel, relu ? rectify<Set>(value) : value);
        });
  }

  template <std::size_t Size>
  static void gather_weights(const Points& points, const Square<float, Size>& taps) {
    gather<PowerSums<true>, Size>(points, nullptr, false, taps);
  }

  template <std::size_t Size, std::size_t Tile = WinogradKernels<Size>::kTile>
  static constexpr WinogradKernels<Size> kKernels = {
      .spread_input = spread<InputPoints, 6>,
      .spread_gradient = spread<Values<false>, Tile>,
      .spread_weights = spread<Values<true>, Size>,
      .gather_output = gather<PowerSums<false>, Tile>,
      .gather_weights = gather_weights<Size>};
};

}  // namespace gpurun::cpu
