#include "trainer/data/table/moments.h"

#include <array>

namespace gpurun {

void Moments::add_side_by_side(std::span<const Column> columns,
                               std::span<const std::uint32_t> rows) {
  constexpr std::size_t kPairs = 4;
  for (std::size_t first = 0; first < columns.size(); first += 2 * kPairs) {
    // The last column fills the spare lanes, which then give its result once more.
    const auto lane = [&](std::size_t i) -> const Column& {
      return columns[std::min(first + i, columns.size() - 1)];
    };
    struct Lanes {
      const double* left;
      const double* right;
      Pair count;
      Pair mean;
      Pair squares;
    };
    std::array<Lanes, kPairs> all{};
    for (std::size_t i = 0; i < kPairs; ++i) {
      const Moments& left = *lane(2 * i).moments;
      const Moments& right = *lane(2 * i + 1).moments;
      all[i] = {lane(2 * i).values, lane(2 * i + 1).values,
                Pair{static_cast<double>(left.count_), static_cast<double>(right.count_)},
                Pair{left.mean_, right.mean_}, Pair{left.squares_, right.squares_}};
    }
    constexpr Pair kZero = {0, 0};
    constexpr Pair kOne = {1, 1};
    for (const std::uint32_t row : rows) {
#pragma GCC unroll 4
      for (Lanes& lanes : all) {
        const Pair cell = {lanes.left[row], lanes.right[row]};
        const auto filled = is_filled(cell);
        const Pair value = filled ? cell : lanes.mean;  // A gap makes a step of zero.
        const Pair step = value - lanes.mean;
        lanes.mean += step / (lanes.count + kOne);
        lanes.squares += step * (value - lanes.mean);
        lanes.count += filled ? kOne : kZero;
      }
    }
    for (std::size_t i = 0; i < 2 * kPairs; ++i) {
      Moments& moments = *lane(i).moments;
      moments.count_ = static_cast<std::int64_t>(all[i / 2].count[i % 2]);
      moments.mean_ = all[i / 2].mean[i % 2];
      moments.squares_ = all[i / 2].squares[i % 2];
    }
  }
}

}  // namespace gpurun
