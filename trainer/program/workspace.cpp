#include "trainer/program/workspace.h"

#include <algorithm>

#include "trainer/program/cpu_layout.h"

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

std::int64_t most_gpu_workspace(const Program& program) {
  const bool convolves = std::ranges::any_of(program.operations, [](const Operation& operation) {
    return std::holds_alternative<op::Convolve>(operation);
  });
  // cuBLASLt asks for at most 32 MiB. cuDNN's faster plans copy their tensors, and take more.
  return std::int64_t{convolves ? 256 : 32} << 20;
}

}  // namespace gpurun
