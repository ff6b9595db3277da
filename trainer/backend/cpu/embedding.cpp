#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/backend/cpu/widen.h"

namespace gpurun::cpu {

Task make_task(const op::Embed& o, const Binding& binding) {
  const auto* ids = binding.at<std::int32_t>(o.ids);
  float* y = binding.at(o.y);
  return by_type_of(o.table, binding, [&](const auto* table) -> Task {
    return [=](const Batch&) {
      parallel_for(o.tokens, o.size, [=](Index begin, Index end) {
        for (Index token = begin; token < end; ++token) {
          const auto* entry = table + ids[token] * o.size;
#pragma omp simd
          for (Index i = 0; i < o.size; ++i) y[token * o.size + i] = widened(entry[i]);
        }
      });
    };
  });
}

Task make_task(const op::EmbedBackward& o, const Binding& binding) {
  const auto* ids = binding.at<std::int32_t>(o.ids);
  const float* dy = binding.at(o.dy);
  float* dtable = binding.at(o.dtable);
  return [=](const Batch&) {
    if (!o.accumulate) {
      parallel_for(o.vocabulary * o.size, 1,
                   [=](Index begin, Index end) { std::fill(dtable + begin, dtable + end, 0.0F); });
    }
    // Each thread owns some ids, so no two add to one entry. Ids are ordered by frequency, which
    // is why they are dealt out in turn.
    const int parts = threads_for(o.tokens * o.size);
    for_each_part(parts, [=](int part) {
      const auto add_own = [=](Index begin, Index end) {
        for (Index token = begin; token < end; ++token) {
          if (ids[token] % parts != part) continue;
          float* entry = dtable + ids[token] * o.size;
#pragma omp simd
          for (Index i = 0; i < o.size; ++i) entry[i] += dy[token * o.size + i];
        }
      };
      vectorized(add_own, 0, o.tokens);
    });
  };
}

}  // namespace gpurun::cpu
