// Matmuls and convolutions: each by the library if that has a plan for it, else by the stand-by.
#include <fmt/core.h>

#include <utility>

#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/cublas.h"
#include "trainer/backend/cuda/cudnn.h"
#include "trainer/backend/cuda/stand_by.h"
#include "trainer/core/units.h"

namespace gpurun::cuda {
namespace {

void add_bias(TensorId bias, bool relu, TensorId y, std::int64_t columns, Binding& b) {
  if (!bias && !relu) return;
  b.launch_threads(kernel::Finish{.x = b.reals(y),
                                  .bias = b.reals(bias),
                                  .y = b.reals(y),
                                  .slices = 1,
                                  .count = narrow(b.count(y)),
                                  .columns = narrow(columns),
                                  .relu = relu},
                   b.count(y));
}

// A library can also refuse one shape as it is described. If it is the GPU that has failed, the
// next wait says so.

bool by_cublas(const op::Matmul& o, Binding& b) {
  std::optional<Task> task;
  try {
    task =
        b.cublas->plan(o, {b.reals(o.a), b.reals(o.b), b.reals(o.bias), b.reals(o.c)}, b.workspace);
  } catch (const Error&) {
    return false;
  }
  if (!task || !passes_trial(*task)) return false;
  b.tasks.push_back(std::move(*task));
  return true;
}

/// The plan may take the first `room` bytes of the workspace.
bool by_cudnn(const ConvolutionPass& pass, std::int64_t room, Binding& b) {
  std::optional<ConvolutionPlan> plan;
  try {
    if (room >= 0) plan = b.cudnn->plan(pass, b.workspace.pointer(), room, passes_trial);
  } catch (const Error&) {
    plan.reset();
  }
  if (plan) {
    b.tasks.push_back(std::move(plan->task));
    return true;
  }
  const Window& w = pass.window;
  b.library_declined(
      "cuDNN",
      fmt::format("it has no plan within {} for a {} x {} convolution from {} to {} channels",
                  format_bytes(b.workspace.size()), w.height.size, w.width.size, w.channels,
                  pass.filters));
  return false;
}

bool by_cudnn(const ConvolutionPass& pass, Binding& b) {
  return b.cudnn != nullptr && by_cudnn(pass, b.workspace.size(), b);
}

/// cuDNN rounds its float32 sums to the type of the factors. They go to the end of the workspace,
/// and from there into the float32 gradient.
bool by_cudnn_in_bf16(ConvolutionPass pass, TensorId dweights, Binding& b) {
  if (b.cudnn == nullptr) return false;
  const std::int64_t count = b.count(dweights);
  const std::int64_t room = b.workspace.size() / kAlignment * kAlignment -
                            round_up(count * bytes_of(DType::bf16), kAlignment);
  const bool accumulate = std::exchange(pass.accumulate, false);
  pass.weights = b.workspace.pointer(room);
  if (!by_cudnn(pass, room, b)) return false;
  b.launch_threads(kernel::Finish{.x = {.data = pass.weights, .bf16 = 1},
                                  .y = b.reals(dweights),
                                  .slices = 1,
                                  .count = narrow(count),
                                  .accumulate = accumulate},
                   count);
  return true;
}

}  // namespace

void bind_operation(const op::Matmul& o, Binding& b) {
  if (b.cublas != nullptr) {
    if (by_cublas(o, b)) return;
    // Not every shape has an algorithm with an epilogue.
    op::Matmul bare = o;
    bare.bias = {};
    bare.relu = false;
    if ((o.bias || o.relu) && by_cublas(bare, b)) {
      add_bias(o.bias, o.relu, o.c, o.n, b);
      return;
    }
    b.library_declined(
        "cuBLASLt",
        fmt::format("it has no algorithm for a {} x {} by {} x {} matmul", o.m, o.k, o.k, o.n));
  }
  bind_stand_by(o, b);
}

void bind_operation(const op::Convolve& o, Binding& b) {
  if (by_cudnn({.result = ConvolutionPass::Result::y,
                .window = o.window,
                .filters = o.filters,
                .bf16 = b.is_bf16(o.x),
                .x = b.at(o.x),
                .weights = b.at(o.weights),
                .y = b.at(o.y)},
               b)) {
    add_bias(o.bias, o.relu, o.y, o.filters, b);
  } else {
    bind_stand_by(o, b);
  }
}

void bind_operation(const op::ConvolveBackward& o, Binding& b) {
  const ConvolutionPass pass{.result = ConvolutionPass::Result::x,
                             .window = o.window,
                             .filters = o.filters,
                             .bf16 = b.is_bf16(o.dy),
                             .x = b.at(o.dx),
                             .weights = b.at(o.weights),
                             .y = b.at(o.dy)};
  if (!by_cudnn(pass, b)) bind_stand_by(o, b);
}

void bind_operation(const op::ConvolveWeightGradient& o, Binding& b) {
  const ConvolutionPass pass{.result = ConvolutionPass::Result::weights,
                             .window = o.window,
                             .filters = o.filters,
                             .accumulate = o.accumulate,
                             .bf16 = b.is_bf16(o.x),
                             .x = b.at(o.x),
                             .weights = b.at(o.dweights),
                             .y = b.at(o.dy)};
  if (!(pass.bf16 ? by_cudnn_in_bf16(pass, o.dweights, b) : by_cudnn(pass, b))) bind_stand_by(o, b);
}

}  // namespace gpurun::cuda
