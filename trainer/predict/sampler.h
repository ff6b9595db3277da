#pragma once

#include <cstdint>
#include <span>

#include "common/core/random.h"

namespace gpurun {

struct Sampling {
  double temperature = 0.7;  ///< 0 always takes the likeliest token.
  double top_p = 0.9;  ///< Only the likeliest tokens that have this much probability are drawn.
  std::uint64_t seed = 0;
};

/// Chooses each next token from a language model's scores.
class Sampler {
 public:
  explicit Sampler(const Sampling& sampling);

  [[nodiscard]] std::int32_t choose(std::span<const float> scores);

 private:
  Sampling sampling_;
  Random random_;
};

}  // namespace gpurun
