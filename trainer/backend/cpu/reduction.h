#pragma once

#include <functional>
#include <vector>

#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {

/// An operation that adds up the rows of a matrix, in a form that lets any thread do any rows.
struct Reduction {
  Index rows = 0, columns = 0;
  Index width = 0;  ///< How many sums it makes.
  /// Adds the rows from `begin` to `end` to `sums`, on this thread.
  std::function<void(Index begin, Index end, double* sums)> add;
  std::function<void(const double* totals)> store;
  /// For an `Epilogue` to fetch early: the matrices that it reads beside the convolution's result.
  std::vector<const float*> others;
};

[[nodiscard]] Reduction reduction_of(const op::ColumnSum& o, const Binding& binding);
[[nodiscard]] Reduction reduction_of(const op::Moments& o, const Binding& binding);
[[nodiscard]] Reduction reduction_of(const op::GradientMoments& o, const Binding& binding);

/// Does it by itself, on all threads.
[[nodiscard]] Task reduction_task(Reduction reduction, const Binding& binding);

}  // namespace gpurun::cpu
