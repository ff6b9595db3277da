// Plain sums, the loss and the scores.
#include <algorithm>

#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/column_sums.h"

namespace gpurun::cuda {
namespace {

template <typename Op>
kernel::Outputs outputs_of(const Op& o, const Binding& b) {
  return {.x = b.reals(o.x),
          .targets = b.at(o.targets),
          .class_weights = b.at(o.class_weights),
          .rows = narrow(o.rows),
          .width = narrow(o.outputs),
          .lanes = narrow(lanes_for(o.outputs)),
          .label_smoothing = o.label_smoothing,
          .kind = o.kind};
}

}  // namespace

void bind_operation(const op::ColumnSum& o, Binding& b, const op::ActivateBackward* relu) {
  sum_columns(terms_of(o.x, relu, b), o.rows, o.columns,
              {.first = b.at(o.y), .accumulate = o.accumulate}, b);
}

void bind_operation(const op::SquaredNorm& o, Binding& b) {
  const std::int64_t width = b.width_for(b.count(o.x));
  sum_columns({.x = b.reals(o.x), .terms = kernel::Terms::squares}, b.count(o.x) / width, width,
              {.squares = b.at<double>(o.y), .accumulate = o.accumulate}, b);
}

void bind_operation(const op::Loss& o, Binding& b) {
  kernel::Outputs outputs = outputs_of(o, b);
  outputs.targets = b.at<int>(o.targets) + o.first_target;
  const std::int64_t width = b.width_for(o.outputs);
  const std::int64_t blocks =
      std::min(divide_up(o.rows * outputs.lanes, kernel::kThreads),
               Binding::kWaves * b.kernel_for<kernel::Loss>(width).resident_blocks);
  const bool alone = blocks == 1;
  b.launch_threads(kernel::Loss{.feed = b.feed,
                                .outputs = outputs,
                                .dx = b.reals(o.dx),
                                .block_totals = alone ? b.at<StepTotals>(o.step_totals)
                                                      : b.scratch<StepTotals>(),
                                .accumulate = alone && o.accumulate},
                   blocks * kernel::kThreads, width);
  if (!alone)
    sum_columns({.data = b.scratch()}, blocks, kStepTotalsFloats, b.at(o.step_totals), o.accumulate,
                b);
}

void bind_operation(const op::Score& o, Binding& b) {
  const kernel::Outputs outputs = outputs_of(o, b);
  b.launch_threads(kernel::Score{.feed = b.feed, .outputs = outputs, .scores = b.at(o.scores)},
                   o.rows * outputs.lanes);
}

}  // namespace gpurun::cuda
