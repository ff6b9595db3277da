#include <optional>
#include <utility>
#include <vector>

#include "trainer/program/passes.h"

namespace gpurun {
namespace {

/// What the operation adds up over the ranks, or null.
TensorId* summand_of(Operation& operation) {
  if (auto* reduce = std::get_if<op::AllReduce>(&operation)) return &reduce->data;
  auto* scatter = std::get_if<op::ReduceScatter>(&operation);
  return scatter != nullptr ? &scatter->data : nullptr;
}

std::optional<Tensor> copy_of(const Tensor& tensor, const Tensor& gradients, const Tensor& copy) {
  if (tensor.dtype != DType::f32) return std::nullopt;
  Tensor narrow{.dtype = DType::bf16, .count = tensor.count};
  if (tensor.offset == Tensor::kUnplaced) return narrow;
  const std::int64_t first = (tensor.offset - gradients.offset) / bytes_of(DType::f32);
  if (first < 0 || first >= gradients.count) return std::nullopt;
  narrow.offset = copy.offset + first * bytes_of(DType::bf16);
  return narrow;
}

}  // namespace

void narrow_reductions(Program& program, const Tensor& gradients, const Tensor& copy) {
  std::vector<Operation>& list = program.operations;
  std::vector<Operation> widenings;
  for (Operation& operation : std::exchange(list, {})) {
    TensorId* const summand = summand_of(operation);
    if (const auto narrow =
            summand != nullptr ? copy_of(program[*summand], gradients, copy) : std::nullopt) {
      const TensorId wide = std::exchange(*summand, program.add(*narrow));
      list.emplace_back(op::Activate{.x = wide, .y = *summand});
      widenings.emplace_back(op::Activate{.x = *summand, .y = wide});
      if (auto* reduce = std::get_if<op::AllReduce>(&operation)) reduce->deferred = true;
    }
    list.push_back(operation);
    if (!std::holds_alternative<op::AwaitReductions>(operation)) continue;
    list.insert(list.end(), widenings.begin(), widenings.end());
    widenings.clear();
  }
  if (widenings.empty()) return;
  list.emplace_back(op::AwaitReductions{});
  list.insert(list.end(), widenings.begin(), widenings.end());
}

}  // namespace gpurun
