#include "trainer/backend/cpu/sums.h"

#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

Task make_task(const op::ColumnSum& o, const Binding& binding, const LeadIn& lead_in) {
  const float* x = binding.at(o.x);
  float* y = binding.at(o.y);
  const Sums sums(binding.workspace, o.columns);
  const auto add = [=](Index begin, Index end, double* own) {
    add_columns<1>(begin, end, o.columns, own, [=](Index row, Index column) {
      return Terms<float>{x[row * o.columns + column], 0};
    });
  };
  return [=](const Batch&) {
    store_sums(sums.collect(o.rows, o.columns, add, lead_in), o.columns, o.accumulate, y);
  };
}

Task make_task(const op::SquaredNorm& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  auto* y = binding.at<double>(o.y);
  const Index count = binding.program[o.x].count;
  const Sums sums(binding.workspace, 1);
  return [=](const Batch&) {
    const double before = o.accumulate ? *y : 0;
    *y = before + *sums.collect(count, 1, [=](Index begin, Index end, double* own) {
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (Index i = begin; i < end; ++i) sum += static_cast<double>(x[i]) * x[i];
      *own = sum;
    });
  };
}

}  // namespace gpurun::cpu
