// The loads of packed records. They are too little work for a second thread.
#include <algorithm>
#include <span>

#include "common/core/error.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

template <typename Op>
std::span<const std::int32_t> tokens_of(const Op& o, const Batch& batch, std::int64_t row) {
  ensure(batch.records != nullptr && batch.records->format.input_bytes() == o.record_bytes &&
             std::ssize(batch.rows) == o.rows,
         "a batch fits its program");
  const auto* field = reinterpret_cast<const std::int32_t*>(
      &batch.records->inputs[batch.rows[row] * o.record_bytes + o.offset]);
  return {field + 1, static_cast<std::size_t>(*field)};
}

void load_part(const op::LoadTokens& o, std::span<const std::int32_t> tokens, std::int32_t* y) {
  const auto padding_id = static_cast<std::int32_t>(o.padding_id);
  std::int32_t position = padding_id;
  for (const std::int32_t token : tokens) {
    const std::int32_t id = token & ~kMarked;
    if (o.part == op::LoadTokens::Part::position) {
      *y++ = id == padding_id ? padding_id : ++position;
    } else {
      *y++ = o.part == op::LoadTokens::Part::id ? id : static_cast<std::int32_t>(id != token);
    }
  }
}

}  // namespace

Task make_task(const op::Offsets& o, const Binding& binding) {
  return [o, y = binding.at<std::int32_t>(o.y)](const Batch& batch) {
    y[0] = 0;
    for (std::int64_t row = 0; row < o.rows; ++row) {
      const std::int64_t length = o.length > 0 ? o.length : std::ssize(tokens_of(o, batch, row));
      y[row + 1] = y[row] + static_cast<std::int32_t>(length);
    }
  };
}

Task make_task(const op::LoadTokens& o, const Binding& binding) {
  const auto* offsets = binding.at<std::int32_t>(o.offsets);
  auto* y = binding.at<std::int32_t>(o.y);
  auto* targets = binding.at<std::byte>(o.targets);
  return [=](const Batch& batch) {
    ensure(offsets[o.rows] <= o.tokens, "a batch's tokens fit its program");
    const std::int64_t bytes = o.format.target_bytes();
    for (std::int64_t row = 0; row < o.rows; ++row) {
      load_part(o, tokens_of(o, batch, row), y + offsets[row]);
      if (targets == nullptr) continue;
      ensure(batch.records->format.targets == o.format.targets,
             "a batch's targets fit its program");
      std::copy_n(batch.records->targets.data() + batch.rows[row] * bytes, bytes,
                  targets + row * bytes);
    }
    std::fill(y + offsets[o.rows], y + o.tokens, 0);
  };
}

}  // namespace gpurun::cpu
