#include <algorithm>
#include <cmath>

#include "common/core/error.h"
#include "trainer/backend/arithmetic/elementary.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

/// One query against `count` keys that are `stride` apart, each with its value `gap` behind it.
void attend_to_cache(const float* query, const float* keys, Index gap, Index stride, Index count,
                     Index size, float scale, float* scores, float* y) {
  float peak = -INFINITY;
  for (Index key = 0; key < count; ++key) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < size; ++i) sum += query[i] * keys[key * stride + i];
    peak = std::max(peak, scores[key] = sum * scale);
  }
  float total = 0;
#pragma omp simd reduction(+ : total)
  for (Index key = 0; key < count; ++key) total += scores[key] = math::exp(scores[key] - peak);
  std::fill_n(y, size, 0.0F);
  for (Index key = 0; key < count; ++key) {
    const float share = scores[key] / total;
#pragma omp simd
    for (Index i = 0; i < size; ++i) y[i] += share * keys[key * stride + gap + i];
  }
}

}  // namespace

Task make_task(const op::AttendCached& o, const Binding& binding) {
  const op::Attention a = o.attention;
  const auto start_of = [&](const op::Columns& x) -> const float* {
    return binding.at(x.tensor) + x.first;
  };
  return [=, q = start_of(a.q), k = start_of(a.k), v = start_of(a.v), cache = binding.at(o.cache),
          scores = binding.at(o.scores), y = binding.at(o.y), room = o.room](const Batch& batch) {
    const Index earlier = batch.params.first_position;
    const Index width = a.key_heads * a.head_size;
    ensure(earlier + a.tokens <= room, "a cache has room for its tokens");
    for (Index token = 0; token < a.tokens; ++token) {
      float* entry = cache + (earlier + token) * 2 * width;
      std::copy_n(k + token * a.k.stride, width, entry);
      std::copy_n(v + token * a.v.stride, width, entry + width);
    }
    parallel_for(a.tokens * a.heads, (earlier + a.tokens) * a.head_size,
                 [=](Index begin, Index end) {
                   for (Index i = begin; i < end; ++i) {
                     const Index token = i / a.heads;
                     const Index head = i % a.heads;
                     attend_to_cache(q + token * a.q.stride + head * a.head_size,
                                     cache + head / (a.heads / a.key_heads) * a.head_size, width,
                                     2 * width, earlier + token + 1, a.head_size, a.scale,
                                     scores + i * room, y + i * a.head_size);
                   }
                 });
  };
}

}  // namespace gpurun::cpu
