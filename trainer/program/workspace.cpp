#include "trainer/program/workspace.h"

#include <algorithm>

#include "trainer/program/batched_attention.h"
#include "trainer/program/cpu_method.h"
#include "trainer/program/padded_attention.h"

namespace gpurun {
namespace {

/// Each thread's partial sums for narrow layers.
constexpr std::int64_t kPerThread = 1024;

template <typename Op>
std::int64_t need([[maybe_unused]] const Program& program, [[maybe_unused]] const Op& o,
                  [[maybe_unused]] int threads) {
  constexpr std::int64_t kDouble = bytes_of(DType::f64);
  if constexpr (requires { cpu::layout_of(program, o, threads); }) {
    return cpu::layout_of(program, o, threads).bytes();
  }
  if constexpr (std::is_same_v<Op, op::ColumnSum>) return threads * o.columns * kDouble;
  if constexpr (requires { o.cells; }) return 2 * o.channels * threads * kDouble;
  return 0;
}

}  // namespace

std::int64_t cpu_workspace_bytes(const Program& program, int threads) {
  std::int64_t most = 0;
  for (const Operation& operation : program.operations) {
    most = std::max(
        most, std::visit([&](const auto& o) { return need(program, o, threads); }, operation));
  }
  return most + threads * kPerThread;
}

GpuWorkspace gpu_workspace_for(const Program& program) {
  constexpr std::int64_t kMiB = std::int64_t{1} << 20;
  GpuWorkspace sizes;
  const auto note = [&]<typename Op>(const Op& o) {
    if constexpr (requires { o.filters; }) {
      // cuDNN's tensor-core engines copy their tensors, to pad the channels or to move them
      // outwards. The largest plans that it suggests take some more than all three copies.
      const Window& w = o.window;
      const std::int64_t channels = round_up(w.channels, 8);
      const std::int64_t filters = round_up(o.filters, 8);
      const std::int64_t values =
          w.rows * (w.input_cells() * channels + w.output_cells() * filters) +
          w.taps() * channels * filters;
      sizes.usual = 256 * kMiB;
      sizes.most = std::max(sizes.most, round_up(values * bytes_of(DType::f32) * 3 / 2, 64 * kMiB));
    } else if constexpr (std::is_same_v<Op, op::Moments>) {
      sizes.least = std::max(sizes.least, round_up(4 * o.channels * bytes_of(DType::f32), kMiB));
    } else if constexpr (std::is_same_v<Op, op::AttendBackward>) {
      const std::int64_t queries = o.attention.tokens * o.attention.heads;
      sizes.least = std::max(sizes.least, round_up(queries * bytes_of(DType::f32), kMiB));
    }
    if constexpr (requires { o.attention, o.statistics; }) {
      constexpr bool kBackward = std::is_same_v<Op, op::AttendBackward>;
      std::int64_t bytes = 0;
      if (why_not_padded(program, o.attention) == nullptr)
        bytes = PaddedAttention(o.attention, kBackward).likely_workspace_bytes();
      if (why_not_batched(program, o.attention) == nullptr)
        bytes = std::max(
            bytes, BatchedAttention(program, o.attention, kBackward).useful_workspace_bytes());
      sizes.most = std::max(sizes.most, round_up(bytes, 64 * kMiB));
    }
  };
  for (const Operation& operation : program.operations) std::visit(note, operation);
  sizes.usual = std::max(sizes.usual, sizes.least);
  sizes.most = std::max(sizes.most, sizes.usual);
  return sizes;
}

}  // namespace gpurun
