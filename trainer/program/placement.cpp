#include <algorithm>
#include <cstddef>
#include <vector>

#include "trainer/program/operands.h"
#include "trainer/program/passes.h"

namespace gpurun {
namespace {

/// A stretch of memory, in use from operation `first` to `last`. Several tensors share one if each
/// overwrites the one before in place.
struct Buffer {
  std::size_t first = 0;
  std::size_t last = 0;
  std::int64_t bytes = 0;
  std::int64_t offset = 0;
  std::vector<TensorId> tensors;
};

std::size_t index_of(TensorId id) { return static_cast<std::size_t>(id.index); }

std::vector<std::size_t> last_uses(const Program& program) {
  std::vector<std::size_t> last(program.tensors.size());
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    const Operands operands = operands_of(program.operations[i]);
    for (const auto* list : {&operands.reads, &operands.writes}) {
      for (const TensorId id : *list) {
        last[index_of(id)] = i;
        if (program[id].within >= 0) last[program[id].within] = i;
      }
    }
  }
  if (program.result) last[index_of(program.result)] = program.operations.size();
  return last;
}

std::vector<Buffer> find_buffers(const Program& program) {
  constexpr std::size_t kNone = ~std::size_t{0};
  const std::vector<std::size_t> last = last_uses(program);
  std::vector<std::size_t> buffer_of(program.tensors.size(), kNone);
  std::vector<Buffer> buffers;
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    const Operands operands = operands_of(program.operations[i]);
    for (const TensorId id : operands.writes) {
      std::size_t& home = buffer_of[index_of(id)];
      if (program[id].offset != Tensor::kUnplaced || home != kNone) continue;
      for (const TensorId source : operands.in_place) {
        const bool dies_here = last[index_of(source)] == i;
        const bool alike = program[source].dtype == program[id].dtype;
        if (home == kNone && dies_here && alike && id == operands.writes.front()) {
          home = buffer_of[index_of(source)];
        }
      }
      if (home == kNone) {
        home = buffers.size();
        buffers.push_back({.first = i, .bytes = round_up(program[id].bytes(), kAlignment)});
      }
      buffers[home].last = last[index_of(id)];
      buffers[home].tensors.push_back(id);
    }
  }
  return buffers;
}

}  // namespace

std::int64_t place_tensors(Program& program, std::int64_t start) {
  // Largest first, each in the lowest gap among the buffers that are alive at the same time.
  std::vector<Buffer> buffers = find_buffers(program);
  std::ranges::stable_sort(buffers, std::greater{}, &Buffer::bytes);
  std::vector<const Buffer*> by_offset;
  std::int64_t end = start;
  for (Buffer& buffer : buffers) {
    buffer.offset = start;
    for (const Buffer* other : by_offset) {
      if (other->last < buffer.first || other->first > buffer.last) continue;
      if (other->offset >= buffer.offset + buffer.bytes) break;
      buffer.offset = std::max(buffer.offset, other->offset + other->bytes);
    }
    by_offset.insert(std::ranges::upper_bound(by_offset, buffer.offset, {}, &Buffer::offset),
                     &buffer);
    for (const TensorId id : buffer.tensors) program[id].offset = buffer.offset;
    end = std::max(end, buffer.offset + buffer.bytes);
  }
  for (Tensor& tensor : program.tensors) {
    if (tensor.within >= 0) tensor.offset += program.tensors[tensor.within].offset;
  }
  return end;
}

}  // namespace gpurun
