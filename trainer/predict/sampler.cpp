#include "trainer/predict/sampler.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/core/error.h"

namespace gpurun {

Sampler::Sampler(const Sampling& sampling)
    : sampling_(sampling), random_(sampling.seed, RandomStream::shuffle) {}

std::int32_t Sampler::choose(std::span<const float> scores) {
  const auto best = std::ranges::max_element(scores);
  if (!std::isfinite(*best)) {
    throw Error({Fault::diverged, "", "the model's scores are not finite",
                 "train it with a lower train.learning_rate"});
  }
  if (sampling_.temperature == 0) return static_cast<std::int32_t>(best - scores.begin());
  struct Candidate {
    double weight;
    std::int32_t id;
  };
  constexpr double kOutOfReach =
      -30;  // A million such tokens would not be drawn once in a million.
  std::vector<Candidate> candidates;
  double total = 0;
  for (std::int32_t id = 0; id < std::ssize(scores); ++id) {
    const double below = (scores[id] - *best) / sampling_.temperature;
    if (below > kOutOfReach)
      total += candidates.emplace_back(Candidate{std::exp(below), id}).weight;
  }
  // The likeliest come off a heap, since few of them are needed.
  std::ranges::make_heap(candidates, {}, &Candidate::weight);
  auto first = candidates.end();
  double kept = 0;
  while (first != candidates.begin() && kept < sampling_.top_p * total) {
    std::ranges::pop_heap(candidates.begin(), first--, {}, &Candidate::weight);
    kept += first->weight;
  }
  double draw = random_.uniform() * kept;
  while (first + 1 != candidates.end() && (draw -= first->weight) >= 0) ++first;
  return first->id;
}

}  // namespace gpurun
