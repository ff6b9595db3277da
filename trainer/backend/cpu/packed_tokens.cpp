// The loads of packed records. They are too little work for a second thread.
#include <algorithm>
#include <span>

#include "common/core/error.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/backend/packed_rows.h"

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

/// For the parts that follow from the offsets alone.
void load_places(const op::LoadTokens& o, const unsigned* offsets, std::int32_t* y) {
  const auto shared = static_cast<unsigned>(o.shared);
  for (unsigned token = 0; token < o.tokens; ++token) {
    const unsigned row = row_of_token(offsets, static_cast<unsigned>(o.rows), token);
    const unsigned place = token - offsets[row];
    const unsigned slot = slot_of(token, row, place, shared);
    if (o.part == op::LoadTokens::Part::slot) {
      y[token] = static_cast<std::int32_t>(slot);
    } else if (row == 0 || place >= shared) {
      y[slot] = static_cast<std::int32_t>(token);
    }
  }
}

void load_part(const op::LoadTokens& o, std::span<const std::int32_t> tokens,
               std::int32_t first_position, std::int32_t* y) {
  const auto padding_id = static_cast<std::int32_t>(o.padding_id);
  std::int32_t position = padding_id + first_position;
  for (const std::int32_t& token : tokens) {
    const std::int32_t id = token & ~kMarked;
    if (o.part == op::LoadTokens::Part::position) {
      *y++ = id == padding_id ? padding_id : ++position;
    } else if (o.part == op::LoadTokens::Part::next) {
      const std::int32_t next = *(&token + 1);
      *y++ = (next & kMarked) != 0 ? next & ~kMarked : -1;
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
    if (o.part == op::LoadTokens::Part::index || o.part == op::LoadTokens::Part::slot) {
      load_places(o, reinterpret_cast<const unsigned*>(offsets), y);
      return;
    }
    const std::int64_t bytes = o.format.target_bytes();
    // Last row first, since each overwrites the shared tokens of the one after it.
    for (std::int64_t row = o.rows; row-- > 0;) {
      load_part(o, tokens_of(o, batch, row),
                o.continues ? static_cast<std::int32_t>(batch.params.first_position) : 0,
                y + offsets[row] - row * o.shared);
      if (targets == nullptr) continue;
      ensure(batch.records->format.targets == o.format.targets,
             "a batch's targets fit its program");
      std::copy_n(batch.records->targets.data() + batch.rows[row] * bytes, bytes,
                  targets + row * bytes);
    }
    const std::int64_t saved = (o.rows - 1) * o.shared;
    std::fill(y + offsets[o.rows] - saved, y + o.tokens - saved,
              o.part == op::LoadTokens::Part::next ? -1 : 0);
  };
}

Task make_task(const op::Partition& o, const Binding& binding) {
  return [count = o.count, keys = binding.at<std::int32_t>(o.keys),
          order = binding.at<std::int32_t>(o.order),
          sorted = binding.at<std::int32_t>(o.sorted)](const Batch&) {
    std::int64_t place = 0;
    for (const bool negative : {false, true}) {
      for (std::int32_t i = 0; i < count; ++i) {
        if ((keys[i] < 0) != negative) continue;
        order[place] = i;
        sorted[place++] = keys[i];
      }
    }
  };
}

}  // namespace gpurun::cpu
