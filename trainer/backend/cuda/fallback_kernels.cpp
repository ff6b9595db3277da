#include "trainer/backend/cuda/fallback_kernels.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <type_traits>
#include <vector>

#include "trainer/backend/cuda/column_sums.h"

namespace gpurun::cuda {
namespace {

/// One thread of `Finish` adds up an element's slices. More than these are summed by many.
constexpr std::int64_t kFewSlices = 32;

/// The kernels' offsets wrap around, so a step may be negative.
unsigned wrapped(std::int64_t offset) { return static_cast<unsigned>(offset); }

kernel::Steps steps(std::int64_t high, std::int64_t middle, std::int64_t low) {
  return {wrapped(high), wrapped(middle), wrapped(low)};
}

kernel::Patches patches_of(const Window& w) {
  return {.window = narrow(w),
          .cells = {divisor_of(w.height.output), divisor_of(w.width.output)},
          .taps = {divisor_of(w.width.size), divisor_of(w.channels)}};
}

void add_up_slices(const kernel::Product& whole, std::int64_t slices, Binding& b) {
  const kernel::Reals partials{.data = b.scratch()};
  const unsigned count = whole.m * whole.n;
  if (slices <= kFewSlices) {
    b.launch_values(kernel::Finish{.x = partials,
                                   .bias = whole.bias,
                                   .y = whole.c,
                                   .slices = narrow(slices),
                                   .count = count,
                                   .columns = whole.n,
                                   .relu = whole.relu,
                                   .accumulate = whole.accumulate},
                    count, whole.bias ? whole.n : count);
    return;
  }
  sum_columns(partials, slices, count, static_cast<float*>(whole.c.data), whole.accumulate, b);
}

/// A product with few tiles and a long k, such as a weight gradient, has slices of k computed side
/// by side, unless its result is `scattered`.
template <typename Arguments>
void launch(Arguments arguments, TensorId factor, Binding& b, bool scattered = false) {
  const kernel::Product whole = arguments.product;
  std::int64_t most = scattered ? 1 : b.scratch_floats() / (std::int64_t{whole.m} * whole.n);
  if (whole.bias || whole.relu || whole.c.bf16 != 0) most = std::min(most, kFewSlices);
  const Tiling tiling = choose_tiling({.m = whole.m,
                                       .n = whole.n,
                                       .k = whole.k,
                                       .convolution = !std::is_same_v<Arguments, kernel::Matmul>,
                                       .most_slices = most},
                                      b.device, b.tile);
  kernel::Product& product = arguments.product;
  product.slice_length = narrow(tiling.slice_length);
  if (tiling.slices > 1) {
    product.c = {.data = b.scratch()};
    product.bias = {};
    product.relu = product.accumulate = false;
  }
  const std::string name = fmt::format("{}_{}_{}", Arguments::kKernel, name_of(tiling.tile),
                                       b.is_bf16(factor) ? "bf16" : "f32");
  b.add(b.module.kernel(name).launch(arguments, tiling.tiles * tiling.slices, b.stream), name);
  if (tiling.slices > 1) add_up_slices(whole, tiling.slices, b);
}

/// The input cells along one axis that are a stride apart. They all lie under the same taps, so
/// their gradient is a convolution of dy with those taps, backwards, at a stride of 1.
struct Phase {
  std::int64_t first_cell = 0;
  std::int64_t last_tap = 0;
  WindowAxis over_dy;
};

/// Leaves out those that lie under no tap.
std::vector<Phase> phases_of(const WindowAxis& slide) {
  std::vector<Phase> phases;
  for (std::int64_t cell = 0; cell < std::min(slide.stride, slide.input); ++cell) {
    const std::int64_t first_tap = (cell + slide.pad) % slide.stride;
    if (first_tap >= slide.size) continue;
    const std::int64_t taps = divide_up(slide.size - first_tap, slide.stride);
    phases.push_back({.first_cell = cell,
                      .last_tap = first_tap + (taps - 1) * slide.stride,
                      .over_dy = {.input = slide.output,
                                  .output = divide_up(slide.input - cell, slide.stride),
                                  .size = taps,
                                  .pad = taps - 1 - (cell + slide.pad) / slide.stride}});
  }
  return phases;
}

void bind_phase(const op::ConvolveBackward& o, const Phase& down, const Phase& across, Binding& b) {
  const Window& w = o.window;
  const Window over_dy{w.rows, o.filters, down.over_dy, across.over_dy};
  const std::int64_t weight_line = w.width.size * w.channels;
  const std::int64_t input_line = w.width.input * w.channels;
  launch(
      kernel::Convolve{
          .product = {.a = b.at(o.dy),
                      .b = b.at(o.weights),
                      .c = b.reals(o.dx),
                      .m = narrow(w.rows * over_dy.output_cells()),
                      .n = narrow(w.channels),
                      .k = narrow(over_dy.taps() * o.filters)},
          .patches = patches_of(over_dy),
          .weight_by_tap = steps(-w.height.stride * weight_line, -w.width.stride * w.channels,
                                 w.taps() * w.channels),
          .result_by_cell = steps(w.height.input * input_line, w.height.stride * input_line,
                                  w.width.stride * w.channels),
          .weight_by_column = 1,
          .first_weight = narrow(down.last_tap * weight_line + across.last_tap * w.channels),
          .first_result = narrow(down.first_cell * input_line + across.first_cell * w.channels)},
      o.dy, b, w.height.stride * w.width.stride > 1);
}

}  // namespace

kernel::Divisor divisor_of(std::int64_t value) {
  const std::uint64_t divisor = narrow(value);
  const std::uint64_t power = std::bit_ceil(divisor);
  return {.value = narrow(value),
          .multiplier = static_cast<unsigned>(((power - divisor) << 32U) / divisor + 1),
          .shift = static_cast<unsigned>(std::countr_zero(power))};
}

void bind_fallback(const op::Matmul& o, Binding& b) {
  const unsigned m = narrow(o.m);
  const unsigned n = narrow(o.n);
  const unsigned k = narrow(o.k);
  launch(kernel::Matmul{.product = {.a = b.at(o.a),
                                    .b = b.at(o.b),
                                    .bias = b.reals(o.bias),
                                    .c = b.reals(o.c),
                                    .m = m,
                                    .n = n,
                                    .k = k,
                                    .relu = o.relu,
                                    .accumulate = o.accumulate},
                        .a = o.transpose_a ? kernel::Strides{1, m} : kernel::Strides{k, 1},
                        .b = o.transpose_b ? kernel::Strides{k, 1} : kernel::Strides{1, n}},
         o.a, b);
}

void bind_fallback(const op::Convolve& o, Binding& b) {
  const Window& w = o.window;
  launch(kernel::Convolve{.product = {.a = b.at(o.x),
                                      .b = b.at(o.weights),
                                      .bias = b.reals(o.bias),
                                      .c = b.reals(o.y),
                                      .m = narrow(w.rows * w.output_cells()),
                                      .n = narrow(o.filters),
                                      .k = narrow(w.taps() * w.channels),
                                      .relu = o.relu},
                          .patches = patches_of(w),
                          .weight_by_tap = steps(w.width.size * w.channels, w.channels, 1),
                          .result_by_cell = steps(w.output_cells() * o.filters,
                                                  w.width.output * o.filters, o.filters),
                          .weight_by_column = narrow(w.taps() * w.channels)},
         o.x, b);
}

void bind_fallback(const op::ConvolveBackward& o, Binding& b) {
  const Window& w = o.window;
  if (w.height.size < w.height.stride || w.width.size < w.width.stride)
    b.clear(b.at(o.dx), b.program[o.dx].bytes());
  for (const Phase& down : phases_of(w.height)) {
    for (const Phase& across : phases_of(w.width)) bind_phase(o, down, across, b);
  }
}

void bind_fallback(const op::ConvolveWeightGradient& o, Binding& b) {
  const Window& w = o.window;
  launch(kernel::ConvolveWeightGradient{.product = {.a = b.at(o.x),
                                                    .b = b.at(o.dy),
                                                    .c = b.reals(o.dweights),
                                                    .m = narrow(w.taps() * w.channels),
                                                    .n = narrow(o.filters),
                                                    .k = narrow(w.rows * w.output_cells()),
                                                    .accumulate = o.accumulate},
                                        .patches = patches_of(w)},
         o.x, b);
}

}  // namespace gpurun::cuda
