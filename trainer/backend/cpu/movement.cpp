// Operations that move values without computing on them.
#include <cstdlib>
#include <cstring>

#include "common/core/error.h"
#include "trainer/backend/augment_offset.h"
#include "trainer/backend/cpu/loops.h"
#include "trainer/backend/cpu/tasks.h"

namespace gpurun::cpu {
namespace {

float expanded(std::uint8_t pixel) { return static_cast<float>(pixel) / 255.0F; }
float expanded(float value) { return value; }

void expand_record(const RecordFormat& format, const std::byte* record, float* row) {
  const Index values = format.values;
  if (format.encoding == Encoding::pixels) {
    const auto* pixels = reinterpret_cast<const std::uint8_t*>(record);
#pragma omp simd
    for (Index i = 0; i < values; ++i) row[i] = expanded(pixels[i]);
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

/// What is left in sight of a line is one stretch of the record, to be read in either direction.
template <typename Value>
void expand_augmented(const Augmentation& image, const AugmentOffset& offset,
                      const std::byte* record, float* row) {
  const Index channels = image.channels;
  const int first = std::max(offset.right, 0);
  const Index pixels = image.width - std::abs(offset.right);
  std::fill_n(row, Index{image.height} * image.width * channels, 0.0F);
  for (int y = 0; y < image.height; ++y) {
    const Index source = source_pixel(image, offset, y, first);
    if (source < 0) continue;
    const Value* from = reinterpret_cast<const Value*>(record) + source * channels;
    float* to = row + (Index{y} * image.width + first) * channels;
    if (!offset.mirrored) {
#pragma omp simd
      for (Index i = 0; i < pixels * channels; ++i) to[i] = expanded(from[i]);
      continue;
    }
    if (channels == 1) {
#pragma omp simd
      for (Index x = 0; x < pixels; ++x) to[x] = expanded(from[-x]);
    } else {
      for (Index x = 0; x < pixels; ++x, from -= channels, to += channels) {
        for (Index c = 0; c < channels; ++c) to[c] = expanded(from[c]);
      }
    }
  }
}

template <typename Value>
void expand_cropped(const Augmentation& image, const Crop& crop, const AugmentOffset& offset,
                    const std::byte* record, float* row) {
  const Index channels = image.channels;
  const Index line_size = image.width * channels;
  std::fill_n(row, image.height * line_size, 0.0F);
  const int first = std::max(offset.right, 0);
  const int end = image.width + std::min(offset.right, 0);
  for (int y = 0; y < image.height; ++y) {
    const int source = source_pixel(image, offset, y, first);
    if (source < 0) continue;
    const Neighbours lines = neighbours_of(crop.down, image.height, source / image.width);
    const Value* upper = reinterpret_cast<const Value*>(record) + lines.first * line_size;
    const Value* lower = reinterpret_cast<const Value*>(record) + lines.second * line_size;
    int column = source % image.width;
    for (int x = first; x < end; ++x, column += offset.mirrored ? -1 : 1) {
      const Neighbours columns = neighbours_of(crop.across, image.width, column);
      for (Index c = 0; c < channels; ++c) {
        const auto along = [&](const Value* line) {
          return columns.blend(static_cast<float>(line[columns.first * channels + c]),
                               static_cast<float>(line[columns.second * channels + c]));
        };
        row[y * line_size + x * channels + c] =
            lines.blend(along(upper), along(lower)) * expanded(Value{1});
      }
    }
  }
}

template <typename Value>
void expand_image(const Augmentation& image, const StepParams& params, unsigned position,
                  const std::byte* record, float* row) {
  const AugmentOffset offset = augment_offset_of(image, params, position);
  if (image.crop < 1) {
    expand_cropped<Value>(image, crop_of(image, params, position), offset, record, row);
  } else {
    expand_augmented<Value>(image, offset, record, row);
  }
}

void scale_channels(const ChannelScaling scaling, Index width, float* row) {
  with_constant<1, 2, 3>(scaling.channels, [=](auto channels) {
    for (Index i = 0; i < width; i += channels) {
      for (int c = 0; c < channels; ++c)
        row[i + c] = row[i + c] * scaling.gain[c] + scaling.shift[c];
    }
  });
}

}  // namespace

Task make_task(const op::LoadBatch& o, const Binding& binding) {
  float* x = binding.at(o.x);
  auto* targets = binding.at<std::byte>(o.targets);
  return [=](const Batch& batch) {
    const RecordFormat format = o.format;
    ensure(batch.records != nullptr && batch.records->format.input_bytes() == o.record_bytes &&
               batch.records->format.targets == format.targets && std::ssize(batch.rows) == o.rows,
           "a batch fits its program");
    const std::byte* inputs = batch.records->inputs.data() + o.offset;
    const std::byte* labels = batch.records->targets.data();
    const std::uint32_t* rows = batch.rows.data();
    const StepParams params = batch.params;
    parallel_for(o.rows, format.width, [=](Index begin, Index end) {
      // Shuffled rows are far apart, so the hardware cannot guess the next.
      constexpr Index kLine = 64;
      constexpr Index kMostFetched = 2048;
      const Index fetched = std::min(format.input_bytes(), kMostFetched);
      const Index ahead = std::clamp<Index>(kMostFetched / std::max(fetched, kLine), 2, 16);
      for (Index i = begin, next = begin; i < end; ++i) {
        for (; next < std::min(i + ahead, end); ++next) {
          for (Index at = 0; at < fetched + kLine; at += kLine)
            __builtin_prefetch(inputs + rows[next] * o.record_bytes + std::min(at, fetched - 1));
          __builtin_prefetch(labels + rows[next] * format.target_bytes());
        }
        const std::byte* record = inputs + rows[i] * o.record_bytes;
        float* row = x + i * format.width;
        if (!o.augmentation.any()) {
          expand_record(format, record, row);
        } else if (format.encoding == Encoding::pixels) {
          expand_image<std::uint8_t>(o.augmentation, params, static_cast<unsigned>(i), record, row);
        } else {
          expand_image<float>(o.augmentation, params, static_cast<unsigned>(i), record, row);
        }
        if (o.scaling.channels > 0) scale_channels(o.scaling, format.width, row);
        if (targets == nullptr) continue;
        std::memcpy(targets + i * format.target_bytes(), labels + rows[i] * format.target_bytes(),
                    static_cast<std::size_t>(format.target_bytes()));
      }
    });
  };
}

Task make_task(const op::CopyRows& o, const Binding& binding) {
  const auto finder_of = [&](const op::Rows& rows) {
    return [first = binding.at(rows.tensor) + rows.first, stride = rows.stride,
            offsets = binding.at<std::int32_t>(rows.offsets)](Index row) {
      return first + stride * (offsets != nullptr ? offsets[row] : row);
    };
  };
  return [o, from = finder_of(o.from), to = finder_of(o.to)](const Batch&) {
    parallel_for(o.rows, o.width, [=](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) std::copy_n(from(row), o.width, to(row));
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
  return [=, transpose = binding.kernels.transpose](const Batch&) {
    const Index size = o.lines * o.columns;
    parallel_for(o.rows, size, [=](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        transpose(x + row * size, o.columns, o.lines, o.columns, y + row * size, o.lines);
      }
    });
  };
}

}  // namespace gpurun::cpu
