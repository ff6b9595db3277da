// Operations that move values without computing on them.
#include <cstring>

#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/tasks.h"
#include "trainer/core/error.h"

namespace gpurun::cpu {
namespace {

void expand_record(const RecordFormat& format, const std::byte* record, float* row) {
  const Index values = format.values;
  if (format.encoding == Encoding::pixels) {
    const auto* pixels = reinterpret_cast<const std::uint8_t*>(record);
#pragma omp simd
    for (Index i = 0; i < values; ++i) row[i] = static_cast<float>(pixels[i]) / 255.0F;
  } else if (format.encoding == Encoding::tokens16) {
    const auto* tokens = reinterpret_cast<const std::uint16_t*>(record);
    auto* ids = reinterpret_cast<std::int32_t*>(row);
#pragma omp simd
    for (Index i = 0; i < values; ++i) ids[i] = tokens[i];
  } else {
    std::memcpy(row, record, static_cast<std::size_t>(values) * sizeof(float));
  }
  std::fill(row + values, row + format.width, 0.0F);
  for (Index i = 0; i < format.slots; ++i) {
    const std::int32_t slot = reinterpret_cast<const std::int32_t*>(record)[values + i];
    if (slot >= 0) row[slot] = 1.0F;
  }
}

}  // namespace

Task make_task(const op::LoadBatch& o, const Binding& binding) {
  float* x = binding.at(o.x);
  auto* targets = binding.at<std::byte>(o.targets);
  return [=](const Batch& batch) {
    const RecordFormat format = o.format;
    ensure(batch.records != nullptr && batch.records->format == format &&
               std::ssize(batch.rows) == o.rows,
           "a batch fits its program");
    const std::byte* inputs = batch.records->inputs.data();
    const std::byte* labels = batch.records->targets.data();
    const std::uint32_t* rows = batch.rows.data();
    parallel_for(o.rows, format.width, [=](Index begin, Index end) {
      // Shuffled rows are far apart, so the hardware cannot guess the next.
      constexpr Index kAhead = 4;
      for (Index i = begin; i < end; ++i) {
        if (i + kAhead < end) __builtin_prefetch(inputs + rows[i + kAhead] * format.input_bytes());
        expand_record(format, inputs + rows[i] * format.input_bytes(), x + i * format.width);
        if (targets == nullptr) continue;
        std::memcpy(targets + i * format.target_bytes(), labels + rows[i] * format.target_bytes(),
                    static_cast<std::size_t>(format.target_bytes()));
      }
    });
  };
}

Task make_task(const op::Zero& o, const Binding& binding) {
  auto* y = binding.at<std::byte>(o.y);
  const auto bytes = static_cast<std::size_t>(binding.program[o.y].bytes());
  return [=](const Batch&) { std::memset(y, 0, bytes); };
}

Task make_task(const op::Transpose& o, const Binding& binding) {
  const float* x = binding.at(o.x);
  float* y = binding.at(o.y);
  return [=](const Batch&) {
    parallel_for(o.rows * o.columns, o.lines, [=](Index begin, Index end) {
      for (Index i = begin; i < end; ++i) {
        const float* column = x + i / o.columns * o.lines * o.columns + i % o.columns;
#pragma omp simd
        for (Index line = 0; line < o.lines; ++line)
          y[i * o.lines + line] = column[line * o.columns];
      }
    });
  };
}

}  // namespace gpurun::cpu
