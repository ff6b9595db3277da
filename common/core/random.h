#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace gpurun {

/// What a stream of random numbers is for. The values fix every run's result: never change one.
enum class RandomStream : std::uint32_t {
  split = 1,
  shuffle = 2,
  weights = 3,
  dropout = 4,
  augment = 5,
  importance = 6
};

/// A stream of random numbers that is the same on every platform and standard library.
class Random {
 public:
  /// `index` tells apart streams of one purpose, such as the epochs of a shuffle.
  Random(std::uint64_t seed, RandomStream purpose, std::uint32_t index = 0)
      : seed_(seed), purpose_(purpose), index_(index) {}

  std::uint32_t bits();
  /// Uniform in [0, bound), without bias.
  std::uint32_t below(std::uint32_t bound);
  /// Uniform in [0, 1).
  float uniform();
  /// Normal, with mean 0 and variance 1.
  float normal();
  void shuffle(std::span<std::uint32_t> values);

 private:
  std::uint64_t seed_;
  RandomStream purpose_;
  std::uint32_t index_;
  std::uint64_t drawn_ = 0;
  std::array<std::uint32_t, 4> block_{};
};

}  // namespace gpurun
