#include <algorithm>
#include <cstddef>
#include <utility>

#include "trainer/program/operands.h"
#include "trainer/program/passes.h"

namespace gpurun {
namespace {

/// By tensor, how often it is read.
std::vector<int> count_readers(const Program& program) {
  std::vector<int> readers(program.tensors.size());
  if (program.result) ++readers[program.result.index];
  for (const Operation& operation : program.operations) {
    for (const TensorId id : operands_of(operation).reads) ++readers[id.index];
  }
  return readers;
}

/// Makes `producer` do the work of `next` too, if it can.
bool absorb_in_epilogue(Operation& producer, const op::Activate& next) {
  const bool relu = next.activation == Activation::relu;
  const auto take_over = [&](bool& has_relu, TensorId& output) {
    if (has_relu || output != next.x) return false;
    has_relu = relu;
    output = next.y;
    return true;
  };
  if (auto* norm = std::get_if<op::Normalize>(&producer)) {
    if (!relu && next.activation != Activation::none) return false;
    if ((norm->addend && next.addend) || !take_over(norm->relu, norm->y)) return false;
    if (next.addend) norm->addend = next.addend;
    return true;
  }
  if (!relu || next.addend) return false;
  if (auto* matmul = std::get_if<op::Matmul>(&producer)) return take_over(matmul->relu, matmul->c);
  if (auto* conv = std::get_if<op::Convolve>(&producer)) return take_over(conv->relu, conv->y);
  return false;
}

/// A sum takes over the activation after it, unless the backward pass needs the sum itself.
bool absorb_in_sum(Operation& producer, const op::Activate& next) {
  auto* sum = std::get_if<op::Activate>(&producer);
  if (sum == nullptr || sum->activation != Activation::none || sum->y != next.x || next.addend ||
      !op::slope_is_of_output(next.activation)) {
    return false;
  }
  sum->activation = next.activation;
  sum->y = next.y;
  return true;
}

void fuse_activations(Program& program, bool (*absorb)(Operation&, const op::Activate&)) {
  const std::vector<int> readers = count_readers(program);
  std::vector<Operation>& list = program.operations;
  for (std::size_t i = 1; i < list.size();) {
    const auto* next = std::get_if<op::Activate>(&list[i]);
    if (next != nullptr && readers[next->x.index] == 1 && absorb(list[i - 1], *next)) {
      list.erase(list.begin() + static_cast<std::ptrdiff_t>(i));
    } else {
      ++i;
    }
  }
}

const op::Pool* pool_that_chose(const Program& program, TensorId choice) {
  for (const Operation& operation : program.operations) {
    const auto* pool = std::get_if<op::Pool>(&operation);
    if (pool != nullptr && choice && pool->choice == choice) return pool;
  }
  return nullptr;
}

/// Behind a max pool, only the chosen cells have a gradient, and the pool's output holds their
/// values. So the activation's slope can be applied before un-pooling, to the small tensor, and
/// the large activation need not be kept for the backward pass.
void activate_before_unpooling(Program& program) {
  const std::vector<int> readers = count_readers(program);
  std::vector<Operation>& list = program.operations;
  for (std::size_t i = 1; i < list.size(); ++i) {
    const auto* unpool = std::get_if<op::PoolBackward>(&list[i - 1]);
    const auto* slope = std::get_if<op::ActivateBackward>(&list[i]);
    if (unpool == nullptr || slope == nullptr || slope->dy != unpool->dx) continue;
    const op::Pool* pool = pool_that_chose(program, unpool->choice);
    if (pool == nullptr || slope->saved != pool->x || readers[unpool->dx.index] != 1) continue;

    const TensorId small = program.add({.count = program[pool->y].count});
    const op::ActivateBackward first{
        .activation = slope->activation, .dy = unpool->dy, .saved = pool->y, .dx = small};
    op::PoolBackward second = *unpool;
    second.dy = small;
    second.dx = slope->dx;
    list[i - 1] = first;
    list[i] = second;
  }
}

/// Un-pooling a maximum moves each gradient within its channel, so a bias gradient can be summed
/// from the small tensor.
void sum_before_unpooling(Program& program) {
  std::vector<Operation>& list = program.operations;
  for (std::size_t i = 1; i < list.size(); ++i) {
    const auto* unpool = std::get_if<op::PoolBackward>(&list[i - 1]);
    auto* sum = std::get_if<op::ColumnSum>(&list[i]);
    if (unpool == nullptr || sum == nullptr || unpool->kind != op::PoolKind::max) continue;
    if (sum->x != unpool->dx || sum->columns != unpool->window.channels) continue;
    sum->x = unpool->dy;
    sum->rows = unpool->window.rows * unpool->window.output_cells();
    std::swap(list[i - 1], list[i]);
  }
}

}  // namespace

void fuse(Program& program) {
  fuse_activations(program, absorb_in_sum);
  fuse_activations(program, absorb_in_epilogue);
  activate_before_unpooling(program);
  sum_before_unpooling(program);
}

}  // namespace gpurun
