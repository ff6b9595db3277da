// Matmuls and convolutions: by the library if it has a plan, else by the project's kernel.
#include <fmt/core.h>

#include <algorithm>

#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/cublas.h"
#include "trainer/backend/cuda/cudnn.h"
#include "trainer/core/units.h"

namespace gpurun::cuda {
namespace {

kernel::Product product(const float* a, const float* b, float* c, std::int64_t m, std::int64_t n,
                        std::int64_t k, bool accumulate = false) {
  return {.a = a,
          .b = b,
          .c = c,
          .m = narrow(m),
          .n = narrow(n),
          .k = narrow(k),
          .slices = 1,
          .accumulate = accumulate};
}

/// A weight gradient has few tiles and a long k, so slices of k are summed side by side.
template <typename Arguments>
void launch_product(Arguments arguments, Binding& b) {
  const kernel::Product whole = arguments.product;
  const std::int64_t size = std::int64_t{whole.m} * whole.n;
  const std::int64_t tiles =
      divide_up(whole.m, kernel::kProductTile) * divide_up(whole.n, kernel::kProductTile);
  const std::int64_t slices = std::min(
      {b.module.full_grid() / 2 / tiles, std::int64_t{whole.k / 256}, b.scratch_floats() / size});
  if (slices <= 1) {
    b.launch_blocks(arguments, tiles);
    return;
  }
  arguments.product.c = b.scratch();
  arguments.product.slices = narrow(slices);
  arguments.product.accumulate = false;
  b.launch_blocks(arguments, tiles * slices);
  sum_columns({.x = b.scratch(),
               .first = whole.c,
               .rows = static_cast<kernel::Wide>(slices),
               .columns = narrow(size),
               .terms = kernel::Terms::plain,
               .accumulate = whole.accumulate},
              b);
}

void add_bias(TensorId bias, bool relu, TensorId y, std::int64_t columns, Binding& b) {
  if (!bias && !relu) return;
  b.launch_threads(kernel::AddBias{.bias = b.at(bias),
                                   .y = b.at(y),
                                   .count = narrow(b.count(y)),
                                   .columns = narrow(columns),
                                   .activation = relu ? Activation::relu : Activation::none},
                   b.count(y));
}

bool by_cublas(const op::Matmul& o, Binding& b) {
  if (b.cublas == nullptr) return false;
  std::optional<Task> task =
      b.cublas->plan(o, {b.at(o.a), b.at(o.b), b.at(o.bias), b.at(o.c)}, b.workspace);
  if (!task || !passes_trial(*task)) return false;
  b.tasks.push_back(std::move(*task));
  return true;
}

bool by_cudnn(const ConvolutionPass& pass, Binding& b) {
  if (b.cudnn == nullptr) return false;
  if (std::optional<ConvolutionPlan> plan = b.cudnn->plan(pass, b.workspace, passes_trial)) {
    b.tasks.push_back(std::move(plan->task));
    return true;
  }
  const Window& w = pass.window;
  b.library_failed(
      "cuDNN",
      fmt::format("it has no plan within {} for a {} x {} convolution from {} to {} channels",
                  format_bytes(b.workspace.size()), w.height.size, w.width.size, w.channels,
                  pass.filters));
  return false;
}

}  // namespace

void bind_operation(const op::Matmul& o, Binding& b) {
  if (by_cublas(o, b)) return;
  // Not every shape has an algorithm with an epilogue.
  op::Matmul bare = o;
  bare.bias = {};
  bare.relu = false;
  if (!(o.bias || o.relu) || !by_cublas(bare, b)) {
    if (b.cublas != nullptr) {
      b.library_failed(
          "cuBLASLt",
          fmt::format("it has no algorithm for a {} x {} by {} x {} matmul", o.m, o.k, o.k, o.n));
    }
    launch_product(kernel::Matmul{.product = product(b.at(o.a), b.at(o.b), b.at(o.c), o.m, o.n, o.k,
                                                     o.accumulate),
                                  .transpose_a = o.transpose_a,
                                  .transpose_b = o.transpose_b},
                   b);
  }
  add_bias(o.bias, o.relu, o.c, o.n, b);
}

void bind_operation(const op::Convolve& o, Binding& b) {
  const Window& w = o.window;
  if (!by_cudnn({.result = ConvolutionPass::Result::y,
                 .window = w,
                 .filters = o.filters,
                 .x = b.at(o.x),
                 .weights = b.at(o.weights),
                 .y = b.at(o.y)},
                b)) {
    launch_product(kernel::Convolve{.product = product(b.at(o.x), b.at(o.weights), b.at(o.y),
                                                       w.rows * w.output_cells(), o.filters,
                                                       w.taps() * w.channels),
                                    .window = narrow(w)},
                   b);
  }
  add_bias(o.bias, o.relu, o.y, o.filters, b);
}

void bind_operation(const op::ConvolveBackward& o, Binding& b) {
  const Window& w = o.window;
  if (by_cudnn({.result = ConvolutionPass::Result::x,
                .window = w,
                .filters = o.filters,
                .x = b.at(o.dx),
                .weights = b.at(o.weights),
                .y = b.at(o.dy)},
               b)) {
    return;
  }
  launch_product(kernel::ConvolveBackward{.product = product(b.at(o.dy), b.at(o.weights),
                                                             b.at(o.dx), w.rows * w.input_cells(),
                                                             w.channels, w.taps() * o.filters),
                                          .window = narrow(w),
                                          .filters = narrow(o.filters)},
                 b);
}

void bind_operation(const op::ConvolveWeightGradient& o, Binding& b) {
  const Window& w = o.window;
  if (by_cudnn({.result = ConvolutionPass::Result::weights,
                .window = w,
                .filters = o.filters,
                .accumulate = o.accumulate,
                .x = b.at(o.x),
                .weights = b.at(o.dweights),
                .y = b.at(o.dy)},
               b)) {
    return;
  }
  launch_product(
      kernel::ConvolveWeightGradient{
          .product = product(b.at(o.dy), b.at(o.x), b.at(o.dweights), o.filters,
                             w.taps() * w.channels, w.rows * w.output_cells(), o.accumulate),
          .window = narrow(w)},
      b);
}

}  // namespace gpurun::cuda
