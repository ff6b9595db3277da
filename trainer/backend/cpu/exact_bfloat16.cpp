#include "trainer/backend/cpu/exact_bfloat16.h"

#include <algorithm>
#include <map>
#include <vector>

#include "trainer/program/operands.h"

namespace gpurun {
namespace {

constexpr std::int64_t kValuesAtOnce = 1 << 16;

/// The tensors that start at one offset. A head that is tied to an embedding may be the longer.
struct Matrix {
  std::int64_t count = 0;
  bool may_narrow = true;
};

/// The operand that the CPU can read as bfloat16, if there is one.
TensorId narrowable_of(const Operation& operation) {
  if (const auto* embed = std::get_if<op::Embed>(&operation)) return embed->table;
  const auto* matmul = std::get_if<op::Matmul>(&operation);
  return matmul != nullptr && matmul->transpose_b ? matmul->b : TensorId{};
}

std::map<std::int64_t, Matrix> find_matrices(std::span<Program* const> programs,
                                             std::int64_t weight_bytes) {
  std::map<std::int64_t, Matrix> by_offset;
  for (const Program* program : programs) {
    for (const Operation& operation : program->operations) {
      for (const TensorId id : operands_of(operation).reads) {
        const Tensor& tensor = (*program)[id];
        if (tensor.offset >= weight_bytes) continue;
        Matrix& matrix = by_offset[tensor.offset];
        matrix.count = std::max(matrix.count, tensor.count);
        matrix.may_narrow &= id == narrowable_of(operation);
      }
    }
  }
  // Tensors that overlap stay as they are.
  for (auto first = by_offset.begin(); first != by_offset.end(); ++first) {
    const auto end =
        by_offset.lower_bound(first->first + first->second.count * bytes_of(DType::f32));
    for (auto within = std::next(first); within != by_offset.end() && within != end; ++within)
      first->second.may_narrow = within->second.may_narrow = false;
  }
  return by_offset;
}

/// False, and nothing has changed, if a value would.
bool try_to_narrow(std::int64_t offset, std::int64_t count, Backend& backend) {
  std::vector<std::uint32_t> wide;
  const auto read = [&](std::int64_t first) {
    wide.resize(std::min(kValuesAtOnce, count - first));
    backend.read(offset + first * bytes_of(DType::f32), std::as_writable_bytes(std::span(wide)));
  };
  for (std::int64_t first = 0; first < count; first += kValuesAtOnce) {
    read(first);
    std::uint32_t any = 0;
    for (const std::uint32_t bits : wide) any |= bits;
    if ((any & 0xffffU) != 0) return false;
  }
  std::vector<std::uint16_t> narrow;
  for (std::int64_t first = 0; first < count; first += kValuesAtOnce) {
    read(first);
    narrow.resize(wide.size());
    std::ranges::transform(wide, narrow.begin(), [](std::uint32_t bits) {
      return static_cast<std::uint16_t>(bits >> 16U);
    });
    backend.write(offset + first * bytes_of(DType::bf16), std::as_bytes(std::span(narrow)));
  }
  return true;
}

}  // namespace

void narrow_exact_weights(std::span<Program* const> programs, std::int64_t weight_bytes,
                          Backend& backend) {
  for (const auto& [offset, matrix] : find_matrices(programs, weight_bytes)) {
    if (!matrix.may_narrow || !try_to_narrow(offset, matrix.count, backend)) continue;
    for (Program* program : programs) {
      for (Tensor& tensor : program->tensors) {
        if (tensor.offset == offset) tensor.dtype = DType::bf16;
      }
    }
  }
}

}  // namespace gpurun
