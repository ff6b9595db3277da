#include "trainer/program/operation_info.h"

#include <fmt/core.h>

#include <algorithm>

#include "trainer/program/operands.h"

namespace gpurun {
namespace {

template <typename Op>
concept Convolution = requires(Op o) {
  o.filters;
};

/// Of one product over each query and the keys that it sees.
double flops_of_pairs(const op::Attention& a) {
  const auto rows = static_cast<double>(a.rows);
  const double length =
      std::min(static_cast<double>(a.tokens) / rows, static_cast<double>(a.longest));
  const double seen = a.causal ? (length + 1) / 2 : length;
  return a.rows > 0 ? 2 * rows * length * seen * static_cast<double>(a.heads * a.head_size) : 0;
}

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
        } else if constexpr (requires { o.attention, o.statistics; }) {
          return (std::is_same_v<Op, op::Attend> ? 2 : 4) * flops_of_pairs(o.attention);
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
