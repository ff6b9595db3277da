#include "common/core/random.h"

#include <cmath>
#include <numbers>
#include <utility>

#include "common/core/philox.h"

namespace gpurun {

std::uint32_t Random::bits() {
  if (drawn_ % 4 == 0) {
    const std::uint64_t block = drawn_ / 4;
    const PhiloxWords words =
        philox(seed_, {static_cast<unsigned>(block), static_cast<unsigned>(block >> 32U), index_,
                       static_cast<unsigned>(purpose_)});
    block_ = {words.x, words.y, words.z, words.w};
  }
  return block_[drawn_++ % 4];
}

std::uint32_t Random::below(std::uint32_t bound) {
  // Lemire's method: scale by multiplying, and reject the few values that would favour a result.
  std::uint64_t scaled = std::uint64_t{bits()} * bound;
  if (static_cast<std::uint32_t>(scaled) < bound) {
    const std::uint32_t threshold = (0U - bound) % bound;
    while (static_cast<std::uint32_t>(scaled) < threshold) scaled = std::uint64_t{bits()} * bound;
  }
  return static_cast<std::uint32_t>(scaled >> 32U);
}

float Random::uniform() { return unit_interval(bits()); }

float Random::normal() {
  const double radius = std::sqrt(-2.0 * std::log(1.0 - uniform()));
  return static_cast<float>(radius * std::cos(2.0 * std::numbers::pi * uniform()));
}

void Random::shuffle(std::span<std::uint32_t> values) {
  for (std::size_t left = values.size(); left > 1; --left) {
    std::swap(values[left - 1], values[below(static_cast<std::uint32_t>(left))]);
  }
}

}  // namespace gpurun
