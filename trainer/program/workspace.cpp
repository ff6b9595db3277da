#include "trainer/program/workspace.h"

#include <algorithm>

namespace gpurun {
namespace {

constexpr std::int64_t kFloat = bytes_of(DType::f32);
/// Each thread's bookkeeping, and its partial sums for narrow layers.
constexpr std::int64_t kPerThread = 8192;

/// Threads copy blocks of a transposed operand into the order that their kernel reads.
std::int64_t need(const op::Matmul& o, std::int64_t threads) {
  const std::int64_t depth = std::min<std::int64_t>(round_up(o.k, 16), 512);
  const std::int64_t lines = std::clamp<std::int64_t>(o.transpose_a ? o.m / threads : 0, 64, 256);
  return o.transpose_a || o.transpose_b ? threads * lines * depth * kFloat : 0;
}

std::int64_t packed_weights(const Window& window, std::int64_t filters) {
  return round_up(filters, 64) * round_up(window.channels, 16) * window.taps() * kFloat;
}

/// oneDNN's direct kernels unroll a line of the window over registers and expect each window to
/// meet the input. Failing that, each thread lays out all of one row's windows for a matmul.
std::int64_t patches(const Window& w, std::int64_t threads) {
  const auto direct = [](const Slide& s) { return s.size <= 14 && 2 * s.pad <= s.size; };
  if (direct(w.height) && direct(w.width)) return 0;
  return threads * w.output_cells() * w.taps() * w.channels * kFloat;
}

std::int64_t need(const op::Convolve& o, std::int64_t /*threads*/) {
  return packed_weights(o.window, o.filters);
}

/// Threads that divide the rows each sum into their own copy; larger weights are divided instead.
std::int64_t need(const op::ConvolveWeightGradient& o, std::int64_t threads) {
  const std::int64_t packed = packed_weights(o.window, o.filters);
  const std::int64_t copies = std::min(threads, o.window.rows) - 1;
  return packed + patches(o.window, threads) +
         copies * std::min<std::int64_t>(packed, std::int64_t{256} << 10);
}

template <typename Op>
std::int64_t need([[maybe_unused]] const Op& o, [[maybe_unused]] std::int64_t threads) {
  constexpr std::int64_t kDouble = bytes_of(DType::f64);
  if constexpr (std::is_same_v<Op, op::ColumnSum>) return threads * o.columns * kDouble;
  if constexpr (requires { o.cells; }) return threads * 2 * o.channels * kDouble;
  return 0;
}

}  // namespace

std::int64_t cpu_workspace_bytes(const Program& program, int threads) {
  std::int64_t most = 0;
  for (const Operation& operation : program.operations) {
    most = std::max(most, std::visit([&](const auto& o) { return need(o, threads); }, operation));
  }
  return most + threads * kPerThread;
}

}  // namespace gpurun
