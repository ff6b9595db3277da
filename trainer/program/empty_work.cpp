#include <algorithm>
#include <utility>

#include "trainer/program/operands.h"
#include "trainer/program/passes.h"

namespace gpurun {

void drop_empty_work(Program& program) {
  const auto empty = [&](TensorId id) { return program[id].count == 0; };
  std::vector<Operation> kept;
  for (const Operation& operation : program.operations) {
    const Operands operands = operands_of(operation);
    if (std::ranges::none_of(operands.reads, empty) &&
        std::ranges::none_of(operands.writes, empty)) {
      kept.push_back(operation);
      continue;
    }
    for (const TensorId id : operands.writes) {
      if (!empty(id)) kept.emplace_back(op::Zero{id});
    }
  }
  program.operations = std::move(kept);
}

void drop_unread_work(Program& program) {
  std::vector<bool> is_read(program.tensors.size());
  const auto is_needed = [&](TensorId id) {
    return is_read[id.index] || id == program.result || program[id].offset != Tensor::kUnplaced;
  };
  std::vector<Operation> kept;
  for (std::size_t i = program.operations.size(); i-- > 0;) {
    const Operands operands = operands_of(program.operations[i]);
    if (!operands.writes.empty() && std::ranges::none_of(operands.writes, is_needed)) continue;
    for (const TensorId id : operands.reads) is_read[id.index] = true;
    kept.push_back(program.operations[i]);
  }
  program.operations.assign(kept.rbegin(), kept.rend());
}

}  // namespace gpurun
