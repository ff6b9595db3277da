#include "trainer/program/operation_info.h"

#include <fmt/core.h>

#include "trainer/program/operands.h"

namespace gpurun {
namespace {

template <typename Op>
concept Convolution = requires(Op o) {
  o.filters;
};

}  // namespace

std::string name_of(const Program& program, const Operation& operation) {
  const std::string size = std::visit(
      [&]<typename Op>(const Op& o) -> std::string {
        if constexpr (std::is_same_v<Op, op::Matmul>) {
          return fmt::format(" {}x{}x{}", o.m, o.n, o.k);
        } else if constexpr (Convolution<Op>) {
          const Window& window = o.window;
          return fmt::format(" {}x{}, {}x{}x{} to {}", window.height.size, window.width.size,
                             window.height.input, window.width.input, window.channels, o.filters);
        } else {
          const std::vector<TensorId> writes = operands_of(operation).writes;
          return writes.empty() ? "" : fmt::format(" [{}]", program[writes.front()].count);
        }
      },
      operation);
  return operands_of(operation).name + size;
}

double flops_of(const Operation& operation) {
  return std::visit(
      []<typename Op>(const Op& o) -> double {
        if constexpr (std::is_same_v<Op, op::Matmul>) {
          return 2 * static_cast<double>(o.m * o.n) * static_cast<double>(o.k);
        } else if constexpr (Convolution<Op>) {
          const Window& window = o.window;
          return 2 * static_cast<double>(window.rows * window.output_cells() * o.filters) *
                 static_cast<double>(window.taps() * window.channels);
        } else {
          return 0;
        }
      },
      operation);
}

double flops_of(const Program& program) {
  double flops = 0;
  for (const Operation& operation : program.operations) flops += flops_of(operation);
  return flops;
}

}  // namespace gpurun
