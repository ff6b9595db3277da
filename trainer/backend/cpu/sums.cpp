#include "trainer/backend/cpu/sums.h"

#include "trainer/backend/cpu/reduction.h"

namespace gpurun::cpu {

Task reduction_task(Reduction reduction, const Binding& binding) {
  const Sums sums(binding.workspace, reduction.width);
  return [sums, of = std::move(reduction)](const Batch&) {
    of.store(sums.collect(of.rows, of.columns, std::cref(of.add)));
  };
}

Reduction reduction_of(const op::ColumnSum& o, const Binding& binding) {
  const auto term = [=, x = binding.at(o.x)](Index row, Index column) {
    return Terms<float>{x[row * o.columns + column], 0};
  };
  const auto store = [=, y = binding.at(o.y)](const double* totals) {
    store_sums(totals, o.columns, o.accumulate, y);
  };
  return {o.rows, o.columns, o.columns, column_adder<1>(o.columns, term), store};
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
