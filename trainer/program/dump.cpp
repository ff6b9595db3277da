#include "trainer/program/dump.h"

#include <fmt/core.h>

#include "trainer/program/operands.h"
#include "trainer/program/operation_info.h"

namespace gpurun {
namespace {

std::string flags_of(const Operation& operation) {
  return std::visit(
      [](const auto& o) {
        std::string flags;
        if constexpr (requires { o.relu; }) flags += o.relu ? ", relu" : "";
        if constexpr (requires { o.accumulate; }) flags += o.accumulate ? ", accumulate" : "";
        if constexpr (requires { o.deferred; }) flags += o.deferred ? ", deferred" : "";
        return flags;
      },
      operation);
}

std::string tensor_names(const Program& program, const std::vector<TensorId>& ids) {
  std::string text;
  for (const TensorId id : ids) {
    const Tensor& tensor = program[id];
    text += tensor.offset == Tensor::kUnplaced ? fmt::format(" t{}", id.index)
                                               : fmt::format(" @{}", tensor.offset);
    if (tensor.dtype == DType::bf16) text += ":bf16";
  }
  return text;
}

}  // namespace

std::string dump(const Program& program) {
  std::string text;
  for (const Operation& operation : program.operations) {
    const Operands operands = operands_of(operation);
    text +=
        fmt::format("{}{}:{} ->{}\n", name_of(program, operation), flags_of(operation),
                    tensor_names(program, operands.reads), tensor_names(program, operands.writes));
  }
  return text;
}

}  // namespace gpurun
