#include "trainer/backend/cpu/scratch.h"

#include "trainer/backend/cpu/loops.h"

namespace gpurun::cpu {

void Scratch::add_up_groups() const {
  if (layout_.groups == 1) return;
  parallel_for(layout_.sums, layout_.parts(), [this](Index begin, Index end) {
    for (int part = layout_.splits; part < layout_.parts(); ++part) {
      float* total = sums(part % layout_.splits);
      const float* own = sums(part);
#pragma omp simd
      for (Index i = begin; i < end; ++i) total[i] += own[i];
    }
  });
}

}  // namespace gpurun::cpu
