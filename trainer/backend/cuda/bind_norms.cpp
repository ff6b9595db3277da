// Batch and layer normalisation.
#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/column_sums.h"

namespace gpurun::cuda {
namespace {

kernel::Statistics arguments_of(const op::Statistics& o, const Binding& b) {
  return {.sums = b.at<double>(o.sums),
          .running_mean = b.at(o.running_mean),
          .running_variance = b.at(o.running_variance),
          .statistics = b.at(o.statistics),
          .channels = narrow(o.channels),
          .epsilon = o.epsilon};
}

}  // namespace

void bind_operation(const op::Moments& o, Binding& b, const op::Statistics* then) {
  using Slice = kernel::Centred<float>;
  const std::int64_t width = b.width_for(o.channels);
  const kernel::ColumnSplit split = split_columns(o.cells, o.channels, sizeof(Slice),
                                                  b.kernel_for<kernel::SumMoments>(width), width);
  auto* slices = b.slices_of<Slice>(split.slices * o.channels);
  launch_split(kernel::SumMoments{.x = b.reals(o.x), .slices = slices, .split = split}, width, b);
  launch_split(
      kernel::FinishMoments{.slices = slices,
                            .sums = b.at<double>(o.sums),
                            .then = then != nullptr ? arguments_of(*then, b) : kernel::Statistics{},
                            .split = split_slices(split.slices, o.channels),
                            .cells = narrow(o.cells)},
      1, b);
}

void bind_operation(const op::Statistics& o, Binding& b) {
  b.launch_threads(arguments_of(o, b), o.channels);
}

void bind_operation(const op::Normalize& o, Binding& b) {
  b.launch_values(kernel::Normalize{.x = b.reals(o.x),
                                    .statistics = b.at(o.statistics),
                                    .scale = b.at(o.scale),
                                    .shift = b.at(o.shift),
                                    .addend = b.reals(o.addend),
                                    .y = b.reals(o.y),
                                    .cells = narrow(o.cells),
                                    .channels = narrow(o.channels),
                                    .relu = o.relu},
                  b.count(o.y), o.channels);
}

void bind_operation(const op::GradientMoments& o, Binding& b, const op::ActivateBackward* relu) {
  kernel::SumColumns terms = terms_of(o.dy, relu, b);
  terms.input = b.reals(o.x);
  terms.statistics = b.at(o.statistics);
  terms.terms = kernel::Terms::by_column;
  sum_columns(terms, o.cells, o.channels,
              {.first = b.at(o.dshift),
               .second = b.at(o.dscale),
               .sums = b.at<double>(o.sums),
               .cells = narrow(o.cells),
               .accumulate = o.accumulate},
              b);
}

void bind_operation(const op::NormalizeBackward& o, Binding& b) {
  b.launch_values(kernel::NormalizeBackward{.x = b.reals(o.x),
                                            .dy = b.reals(o.dy),
                                            .statistics = b.at(o.statistics),
                                            .scale = b.at(o.scale),
                                            .sums = b.at<double>(o.sums),
                                            .dx = b.reals(o.dx),
                                            .cells = narrow(o.cells),
                                            .channels = narrow(o.channels)},
                  b.count(o.dx), o.channels);
}

void bind_operation(const op::LayerNorm& o, Binding& b) {
  const std::int64_t lanes = lanes_for(o.channels);
  b.launch_threads(kernel::LayerNorm{.x = b.reals(o.x),
                                     .scale = b.at(o.scale),
                                     .shift = b.at(o.shift),
                                     .y = b.reals(o.y),
                                     .statistics = b.at(o.statistics),
                                     .cells = narrow(o.cells),
                                     .channels = narrow(o.channels),
                                     .lanes = narrow(lanes),
                                     .epsilon = o.epsilon,
                                     .centered = o.centered},
                   o.cells * lanes, b.width_for(o.channels));
}

void bind_operation(const op::LayerNormBackward& o, Binding& b) {
  const std::int64_t lanes = lanes_for(o.channels);
  b.launch_threads(kernel::LayerNormBackward{.x = b.reals(o.x),
                                             .dy = b.reals(o.dy),
                                             .statistics = b.at(o.statistics),
                                             .scale = b.at(o.scale),
                                             .dx = b.reals(o.dx),
                                             .cells = narrow(o.cells),
                                             .channels = narrow(o.channels),
                                             .lanes = narrow(lanes),
                                             .centered = o.centered},
                   o.cells * lanes, b.width_for(o.channels));
  sum_columns({.x = b.reals(o.dy),
               .input = b.reals(o.x),
               .statistics = b.at(o.statistics),
               .terms = kernel::Terms::by_row},
              o.cells, o.channels,
              {.first = b.at(o.dshift), .second = b.at(o.dscale), .accumulate = o.accumulate}, b);
}

}  // namespace gpurun::cuda
