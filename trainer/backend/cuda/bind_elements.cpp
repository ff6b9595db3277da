// The operations in which each thread computes its own elements.
#include <numeric>

#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/optimizer_constants.h"

namespace gpurun::cuda {

void bind_operation(const op::CopyRows& o, Binding& b) {
  if (o.rows * o.width == 0) return;
  std::int64_t multiple = o.width;  // Every row starts and ends on one of this many values.
  const auto rows_of = [&](const op::Rows& rows) {
    const Tensor& tensor = b.program[rows.tensor];
    for (const std::int64_t values :
         {rows.first, rows.stride, tensor.offset / bytes_of(tensor.dtype)})
      multiple = std::gcd(multiple, values);
    return kernel::Rows{b.reals(rows.tensor), b.at<unsigned>(rows.offsets), narrow(rows.first),
                        narrow(rows.stride)};
  };
  const kernel::CopyRows copy{rows_of(o.from), rows_of(o.to), narrow(o.rows), narrow(o.width)};
  b.launch_values(copy, o.rows * o.width, multiple);
}

void bind_operation(const op::Zero& o, Binding& b) { b.clear(b.at(o.y), b.program[o.y].bytes()); }

void bind_operation(const op::Transpose& o, Binding& b) {
  b.launch_threads(kernel::Transpose{.x = b.reals(o.x),
                                     .y = b.reals(o.y),
                                     .rows = narrow(o.rows),
                                     .lines = narrow(o.lines),
                                     .columns = narrow(o.columns)},
                   b.count(o.y));
}

void bind_operation(const op::Pool& o, Binding& b) {
  b.launch_values(kernel::Pool{.x = b.reals(o.x),
                               .y = b.reals(o.y),
                               .choice = b.at<int>(o.choice),
                               .window = narrow(o.window),
                               .max = o.kind == op::PoolKind::max},
                  b.count(o.y), o.window.channels);
}

void bind_operation(const op::PoolBackward& o, Binding& b) {
  b.launch_values(kernel::PoolBackward{.dy = b.reals(o.dy),
                                       .choice = b.at<int>(o.choice),
                                       .dx = b.reals(o.dx),
                                       .window = narrow(o.window)},
                  b.count(o.dx), o.window.channels);
}

void bind_operation(const op::Activate& o, Binding& b) {
  b.launch_values(kernel::Activate{.x = b.reals(o.x),
                                   .addend = b.reals(o.addend),
                                   .y = b.reals(o.y),
                                   .count = static_cast<kernel::Wide>(b.count(o.y)),
                                   .activation = o.activation},
                  b.count(o.y), b.count(o.y));
}

void bind_operation(const op::ActivateBackward& o, Binding& b) {
  b.launch_values(kernel::ActivateBackward{.dy = b.reals(o.dy),
                                           .saved = b.reals(o.saved),
                                           .dx = b.reals(o.dx),
                                           .count = narrow(b.count(o.dx)),
                                           .activation = o.activation},
                  b.count(o.dx), b.count(o.dx));
}

void bind_operation(const op::Dropout& o, Binding& b) {
  b.launch_threads(kernel::Dropout{.feed = b.feed,
                                   .x = b.reals(o.x),
                                   .y = b.reals(o.y),
                                   .offsets = b.at<unsigned>(o.offsets),
                                   .rows = narrow(o.rows),
                                   .width = narrow(o.width),
                                   .sequences = narrow(o.sequences),
                                   .layer = o.layer,
                                   .rate = o.rate},
                   o.rows * divide_up(o.width, 4), b.width_for(o.width));
}

void bind_operation(const op::Vote& o, Binding& b) {
  b.launch_threads(kernel::Vote{.feed = b.feed, .step_totals = b.at<StepTotals>(o.step_totals)}, 1);
}

void bind_operation(const op::Update& o, Binding& b) {
  float* clip_factor = o.squared_norm ? b.scratch() : nullptr;
  if (o.squared_norm) {
    b.launch_threads(kernel::ClipFactor{.squared_norm = b.at<double>(o.squared_norm),
                                        .factor = clip_factor,
                                        .clip_norm = o.clip_norm},
                     1);
  }
  const std::int64_t count = b.count(o.weights);
  b.launch_values(kernel::Update{.feed = b.feed,
                                 .gradients = b.at(o.gradients),
                                 .clip_factor = clip_factor,
                                 .weights = b.at(o.weights),
                                 .first_moment = b.at(o.first_moment),
                                 .second_moment = b.at(o.second_moment),
                                 .count = static_cast<kernel::Wide>(count),
                                 .rule = constants_of(o.rule),
                                 .kind = o.rule.kind},
                  count, count);
}

}  // namespace gpurun::cuda
