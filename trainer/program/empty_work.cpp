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

}  // namespace gpurun
