// Matmuls and convolutions: each by the library if that has a plan for it, else by the fallback
// kernel.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "trainer/backend/cuda/algorithm_selector.h"
#include "trainer/backend/cuda/binding.h"
#include "trainer/backend/cuda/cublas.h"
#include "trainer/backend/cuda/cudnn.h"
#include "trainer/backend/cuda/fallback_kernels.h"
#include "trainer/program/workspace.h"

namespace gpurun::cuda {
namespace {

using Result = ConvolutionPass::Result;

Candidates then_finish(Candidates candidates, const kernel::Finish& finish, const Binding& b) {
  const std::int64_t width = b.width_for(finish.bias ? finish.columns : finish.count);
  const Kernel kernel = b.kernel_for<kernel::Finish>(width);
  const std::int64_t blocks =
      std::min(divide_up(finish.count / width, kernel::kThreads), kernel.resident_blocks);
  return followed_by(std::move(candidates), kernel.launch(finish, blocks, b.stream),
                     kernel::Finish::kKernel);
}

/// The bias and ReLU for a product that was made without them.
kernel::Finish epilogue(TensorId bias, bool relu, TensorId y, std::int64_t columns,
                        const Binding& b) {
  return {.x = b.reals(y),
          .bias = b.reals(bias),
          .y = b.reals(y),
          .slices = 1,
          .count = narrow(b.count(y)),
          .columns = narrow(columns),
          .relu = relu};
}

std::string extras(bool bias, bool relu, bool accumulate) {
  return fmt::format("{}{}{}", bias ? " with bias" : "",
                     relu ? (bias ? " and ReLU" : " with ReLU") : "",
                     accumulate ? " that accumulates" : "");
}

bool select(Request request, Candidates candidates, Binding& b) {
  request.hot = b.program.hot;
  std::optional<Selection> selection = b.selector.select(request, std::move(candidates));
  if (selection) b.add(std::move(selection->task), selection->method);
  return selection.has_value();
}

bool by_cublas(const op::Matmul& o, Binding& b) {
  if (b.cublas == nullptr) return false;
  const std::int64_t room = std::min(b.workspace.size(), kMatmulWorkspace);
  const auto list = [&](const op::Matmul& m) {
    return b.cublas->list(m, {b.reals(m.a), b.reals(m.b), b.reals(m.bias), b.reals(m.c)},
                          b.workspace.pointer(), room);
  };
  Candidates candidates = list(o);
  if (o.bias || o.relu) {
    // Not every shape has an algorithm with an epilogue, or a fast one.
    op::Matmul bare = o;
    bare.bias = {};
    bare.relu = false;
    candidates = interleaved(std::move(candidates),
                             then_finish(list(bare), epilogue(o.bias, o.relu, o.c, o.n, b), b));
  }
  const std::string operation = fmt::format(
      "{} x {}{} by {} x {}{} matmul{}{}", o.m, o.k, o.transpose_a ? " (transposed)" : "", o.k, o.n,
      o.transpose_b ? " (transposed)" : "", extras(bool{o.bias}, o.relu, o.accumulate),
      b.is_bf16(o.a) && !b.is_bf16(o.c) ? " to floats" : "");
  return select({.library = b.cublas->library(),
                 .operation = operation,
                 .bf16 = b.is_bf16(o.a),
                 .suits_tensor_cores = std::min({o.m, o.n, o.k}) > 1,
                 .room = room},
                std::move(candidates), b);
}

std::string describe(const ConvolutionPass& pass) {
  constexpr std::array kNames = {"convolution", "convolution's input gradient",
                                 "convolution's weight gradient"};
  const Window& w = pass.window;
  const WindowAxis& down = w.height;
  const WindowAxis& across = w.width;
  return fmt::format("{}x{} {}{} ({}x{}x{}x{} to {}x{}x{}, stride {}x{}, padding {}x{})", down.size,
                     across.size, kNames.at(static_cast<std::size_t>(pass.result)),
                     extras(pass.bias != nullptr, pass.relu, pass.accumulate), w.rows, down.input,
                     across.input, w.channels, down.output, across.output, pass.filters,
                     down.stride, across.stride, down.pad, across.pad);
}

/// The plans may take the first `room` bytes of the workspace.
bool select(const ConvolutionPass& pass, std::int64_t room, Candidates candidates, Binding& b) {
  return select(
      {.library = b.cudnn->library(), .operation = describe(pass), .bf16 = pass.bf16, .room = room},
      std::move(candidates), b);
}

Candidates list(const ConvolutionPass& pass, const Binding& b) {
  return b.cudnn->list(pass, b.workspace.pointer());
}

bool by_cudnn(const op::Convolve& o, Binding& b) {
  if (b.cudnn == nullptr) return false;
  ConvolutionPass pass{.result = Result::y,
                       .window = o.window,
                       .filters = o.filters,
                       .bf16 = b.is_bf16(o.x),
                       .x = b.at(o.x),
                       .weights = b.at(o.weights),
                       .y = b.at(o.y)};
  Candidates candidates = list(pass, b);
  pass.bias = b.at(o.bias);
  pass.relu = o.relu;
  if (o.bias || o.relu) {
    candidates = then_finish(std::move(candidates), epilogue(o.bias, o.relu, o.y, o.filters, b), b);
  }
  // Fewer engines can fuse, so one that cannot may still be faster.
  if (o.bias) candidates = interleaved(list(pass, b), std::move(candidates));
  return select(pass, b.workspace.size(), std::move(candidates), b);
}

bool by_cudnn(const op::ConvolveBackward& o, Binding& b) {
  if (b.cudnn == nullptr) return false;
  const ConvolutionPass pass{.result = Result::x,
                             .window = o.window,
                             .filters = o.filters,
                             .bf16 = b.is_bf16(o.dy),
                             .x = b.at(o.dx),
                             .weights = b.at(o.weights),
                             .y = b.at(o.dy)};
  return select(pass, b.workspace.size(), list(pass, b), b);
}

bool by_cudnn(const op::ConvolveWeightGradient& o, Binding& b) {
  if (b.cudnn == nullptr) return false;
  const ConvolutionPass pass{.result = Result::weights,
                             .window = o.window,
                             .filters = o.filters,
                             .accumulate = o.accumulate,
                             .bf16 = b.is_bf16(o.x),
                             .x = b.at(o.x),
                             .weights = b.at(o.dweights),
                             .y = b.at(o.dy)};
  if (!pass.bf16) return select(pass, b.workspace.size(), list(pass, b), b);

  // cuDNN rounds its float32 sums to the type of the factors. They go to the end of the workspace,
  // and from there into the float32 gradient.
  const std::int64_t count = b.count(o.dweights);
  const std::int64_t room = b.workspace.size() / kAlignment * kAlignment -
                            round_up(count * bytes_of(DType::bf16), kAlignment);
  ConvolutionPass rounded = pass;
  rounded.accumulate = false;
  rounded.weights = b.workspace.pointer(std::max<std::int64_t>(room, 0));
  const kernel::Finish widen{.x = {.data = rounded.weights, .bf16 = 1},
                             .y = b.reals(o.dweights),
                             .slices = 1,
                             .count = narrow(count),
                             .accumulate = o.accumulate};
  return select(pass, room, then_finish(list(rounded, b), widen, b), b);
}

}  // namespace

void bind_operation(const op::Matmul& o, Binding& b) {
  if (!by_cublas(o, b)) bind_fallback(o, b);
}

void bind_operation(const op::Convolve& o, Binding& b) {
  if (!by_cudnn(o, b)) bind_fallback(o, b);
}

void bind_operation(const op::ConvolveBackward& o, Binding& b) {
  if (!by_cudnn(o, b)) bind_fallback(o, b);
}

void bind_operation(const op::ConvolveWeightGradient& o, Binding& b) {
  if (!by_cudnn(o, b)) bind_fallback(o, b);
}

}  // namespace gpurun::cuda
