#include "trainer/backend/cpu/softmax.h"

#include <array>
#include <limits>

#include "trainer/backend/arithmetic/elementary.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/dropout_mask.h"

namespace gpurun::cpu {
namespace {

constexpr float kUnseen = -std::numeric_limits<float>::infinity();

/// A vector's worth of a block's queries.
struct Strip {
  Strip(const ScoreBlock& b, Index first)
      : params(b.params),
        scale(b.attention.scale),
        rate(b.attention.dropout),
        layer(b.attention.layer),
        row(static_cast<unsigned>(b.row)),
        head(static_cast<unsigned>(b.head)),
        query(static_cast<unsigned>(b.first_query + first)),
        first_group(static_cast<unsigned>(b.first_key / 4)),
        keys(static_cast<int>(b.keys)),
        diagonal(b.attention.causal ? static_cast<int>(b.first_query + first - b.first_key) : keys),
        seen(std::clamp(diagonal + kLanes, 0, keys)) {}

  [[nodiscard]] bool sees(int lane, int key) const { return key - diagonal <= lane; }

  /// Calls body(key, lane, whether dropout keeps it) for the keys that any lane sees, and some
  /// more.
  template <typename Body>
  void for_each_draw(const Body& body) const {
    for (int key = 0; key < seen; key += 4) {
      const unsigned group = first_group + static_cast<unsigned>(key / 4);
      std::array<std::array<unsigned, kLanes>, 4> bits;
      for (unsigned lane = 0; lane < kLanes; ++lane) {
        const PhiloxWords words = attention_bits(params, layer, row, head, query + lane, group);
        bits[0][lane] = words.x;
        bits[1][lane] = words.y;
        bits[2][lane] = words.z;
        bits[3][lane] = words.w;
      }
      for (int i = 0; i < 4; ++i) {
#pragma omp simd
        for (int lane = 0; lane < kLanes; ++lane)
          body(key + i, lane, dropout_keeps(bits[i][lane], rate));
      }
    }
  }

  void clear_unseen(float* scores) const {
    for (int key = seen; key < keys; ++key) std::fill_n(scores + key * kScoreStride, kLanes, 0.0F);
  }

  static constexpr int kLanes = kWidest;

  StepParams params;
  float scale, rate;
  unsigned layer, row, head, query, first_group;
  int keys;
  int diagonal;  ///< The last key that the first lane sees.
  int seen;      ///< By the last lane.
};

void softmax_of(const Strip strip, float* scores, float* factors, float* log_sums) {
  std::array<float, Strip::kLanes> most;
  std::array<float, Strip::kLanes> sums{};
  most.fill(kUnseen);
  for (int key = 0; key < strip.seen; ++key) {
    float* line = scores + key * kScoreStride;
#pragma omp simd
    for (int lane = 0; lane < Strip::kLanes; ++lane) {
      const float scaled = line[lane] * strip.scale;
      const float score = strip.sees(lane, key) ? scaled : kUnseen;
      line[lane] = score;
      most[lane] = most[lane] > score ? most[lane] : score;
    }
  }
  for (int key = 0; key < strip.seen; ++key) {
    float* line = scores + key * kScoreStride;
#pragma omp simd
    for (int lane = 0; lane < Strip::kLanes; ++lane) {
      line[lane] = math::exp(line[lane] - most[lane]);
      sums[lane] += line[lane];
    }
  }
#pragma omp simd
  for (int lane = 0; lane < Strip::kLanes; ++lane) {
    factors[lane] = 1.0F / (sums[lane] * (1.0F - strip.rate));
    log_sums[lane] = most[lane] + math::log(sums[lane]);
  }
  if (strip.rate > 0) {
    strip.for_each_draw([=](int key, int lane, bool kept) {
      scores[key * kScoreStride + lane] *= kept ? 1.0F : 0.0F;
    });
  }
  strip.clear_unseen(scores);
}

void softmax_backward_of(const Strip strip, const float* log_sums, const float* deltas,
                         float* scores, float* gradients) {
  const float gain = 1.0F / (1.0F - strip.rate);
  const auto element = [=](int key, int lane, bool kept) {
    const Index at = key * kScoreStride + lane;
    const float exponent = scores[at] * strip.scale - log_sums[lane];
    const float probability = math::exp(strip.sees(lane, key) ? exponent : kUnseen);
    const float factor = kept ? gain : 0.0F;
    scores[at] = probability * factor;
    gradients[at] = probability * (gradients[at] * factor - deltas[lane]) * strip.scale;
  };
  if (strip.rate > 0) {
    strip.for_each_draw(element);
  } else {
    for (int key = 0; key < strip.seen; ++key) {
#pragma omp simd
      for (int lane = 0; lane < Strip::kLanes; ++lane) element(key, lane, true);
    }
  }
  strip.clear_unseen(scores);
  strip.clear_unseen(gradients);
}

}  // namespace

void softmax(const ScoreBlock& block, float* scores, float* factors, float* log_sums) {
  const auto strips = [=](Index begin, Index end) {
    for (Index i = begin; i < end; i += Strip::kLanes)
      softmax_of(Strip(block, i), scores + i, factors + i, log_sums + i);
  };
  vectorized(strips, 0, block.queries);
}

void softmax_backward(const ScoreBlock& block, const float* log_sums, const float* deltas,
                      float* scores, float* gradients) {
  const auto strips = [=](Index begin, Index end) {
    for (Index i = begin; i < end; i += Strip::kLanes)
      softmax_backward_of(Strip(block, i), log_sums + i, deltas + i, scores + i, gradients + i);
  };
  vectorized(strips, 0, block.queries);
}

}  // namespace gpurun::cpu
