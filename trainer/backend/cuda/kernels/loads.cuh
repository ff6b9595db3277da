#pragma once

#include "trainer/backend/augment_offset.h"
#include "trainer/backend/cuda/kernels/load_arguments.h"
#include "trainer/backend/cuda/kernels/threads.cuh"
#include "trainer/backend/packed_rows.h"

namespace gpurun::kernel {

/// Finds a field in the record of each of the batch's rows.
struct Fields {
  __device__ __forceinline__ explicit Fields(const Field& field)
      : rows(reinterpret_cast<const unsigned*>(field.feed + 1)),
        inputs(field.feed->inputs),
        offset(field.offset),
        record_bytes(field.record_bytes) {}

  template <typename T>
  [[nodiscard]] __device__ __forceinline__ const T* of(unsigned row) const {
    return reinterpret_cast<const T*>(inputs + offset + Wide{rows[row]} * record_bytes);
  }

  const unsigned* rows;
  const unsigned char* inputs;
  unsigned offset, record_bytes;
};

__device__ __forceinline__ void load_targets(const Field& f) {
  if (f.targets == nullptr) return;
  const unsigned* rows = Fields(f).rows;
  for_each(f.rows * f.target_count, [&](unsigned i) {
    f.targets[i] =
        f.feed->targets[Wide{rows[i / f.target_count]} * f.target_count + i % f.target_count];
  });
}

GPURUN_KERNEL(load_batch, LoadBatch) {
  const Fields fields(a.field);
  for_each(a.field.rows * a.width, [&](unsigned i) {
    const auto* record = fields.of<unsigned char>(i / a.width);
    unsigned column = i % a.width;
    if (const Augmentation& image = a.augmentation; image.flip || image.shift > 0) {
      const int pixel = static_cast<int>(column) / image.channels;
      const int source =
          source_pixel(image, augment_offset_of(image, a.field.feed->params, i / a.width),
                       pixel / image.width, pixel % image.width);
      // An image has no slots, so what lies beyond its values is zero.
      column = source < 0 ? a.values : column + (source - pixel) * image.channels;
    }
    auto* words = static_cast<unsigned*>(a.x.data);
    if (column >= a.values) {
      const auto* slots = reinterpret_cast<const unsigned*>(record) + a.values;
      bool hot = false;
      for (unsigned slot = 0; slot < a.slots; ++slot) hot |= slots[slot] == column;
      a.x.store(i, hot ? 1.0F : 0.0F);
    } else if (a.value_bytes == 1) {
      a.x.store(i, static_cast<float>(record[column]) / 255.0F);
    } else if (a.value_bytes == 2) {
      words[i] = reinterpret_cast<const unsigned short*>(record)[column];
    } else if (a.x.bf16 != 0) {
      a.x.store(i, reinterpret_cast<const float*>(record)[column]);
    } else {
      words[i] = reinterpret_cast<const unsigned*>(record)[column];
    }
  });
  load_targets(a.field);
}

/// Value `column` of a row's image, once that is augmented. value_at(i) is the record's.
template <typename ValueAt>
__device__ __forceinline__ float augmented(const Augmentation& image, const StepParams& params,
                                           unsigned row, int column, const ValueAt& value_at) {
  if (!image.flip && image.shift == 0 && image.crop >= 1) return value_at(column);
  const int pixel = column / image.channels;
  const int channel = column % image.channels;
  const int source = source_pixel(image, augment_offset_of(image, params, row), pixel / image.width,
                                  pixel % image.width);
  if (source < 0) return 0;
  if (image.crop >= 1) return value_at(source * image.channels + channel);
  const Crop crop = crop_of(image, params, row);
  const Neighbours lines = neighbours_of(crop.down, image.height, source / image.width);
  const Neighbours columns = neighbours_of(crop.across, image.width, source % image.width);
  const auto along = [&](int line) {
    return columns.blend(
        value_at((line * image.width + columns.first) * image.channels + channel),
        value_at((line * image.width + columns.second) * image.channels + channel));
  };
  return lines.blend(along(lines.first), along(lines.second));
}

/// An array of the arguments that is indexed by a variable would be copied to the stack.
__device__ __forceinline__ float of_channel(const float (&three)[ChannelScaling::kMostChannels],
                                            unsigned channel) {
  const float first = three[0];
  const float second = three[1];
  const float third = three[2];
  const float later = channel == 1 ? second : third;
  return channel == 0 ? first : later;
}

/// Left to itself, the assembler would spill to fit more blocks.
GPURUN_PACKED_KERNEL(load_images, LoadImages, 4) {
  const LoadBatch& load = a.load;
  const Fields fields(load.field);
  for_each(load.field.rows * load.width, [&](unsigned i) {
    const unsigned row = i / load.width;
    const unsigned column = i % load.width;
    const auto* record = fields.of<unsigned char>(row);
    float value = augmented(
        load.augmentation, load.field.feed->params, row, static_cast<int>(column), [&](int at) {
          return load.value_bytes == 1 ? static_cast<float>(record[at])
                                       : reinterpret_cast<const float*>(record)[at];
        });
    if (load.value_bytes == 1) value /= 255.0F;
    if (a.scaling.channels > 0) {
      const unsigned channel = column % static_cast<unsigned>(a.scaling.channels);
      value = value * of_channel(a.scaling.gain, channel) + of_channel(a.scaling.shift, channel);
    }
    load.x.store(i, value);
  });
  load_targets(load.field);
}

/// Each thread adds up a stretch of the rows, and then starts from the sum of those before it.
GPURUN_KERNEL(token_offsets, Offsets) {
  __shared__ unsigned sums[kThreads];
  const Fields fields(a.field);
  const auto length_of = [&](unsigned row) {
    return a.length > 0 ? a.length : *fields.of<unsigned>(row);
  };
  const unsigned stretch = (a.field.rows + kThreads - 1) / kThreads;
  const unsigned first = threadIdx.x * stretch;
  const unsigned end = first + stretch < a.field.rows ? first + stretch : a.field.rows;
  unsigned sum = 0;
  for (unsigned row = first; row < end; ++row) sum += length_of(row);
  sums[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x == 0) a.y[0] = 0;
  if (first >= end) return;
  unsigned offset = 0;
  for (unsigned thread = 0; thread < threadIdx.x; ++thread) offset += sums[thread];
  for (unsigned row = first; row < end; ++row) {
    offset += length_of(row);
    a.y[row + 1] = offset;
  }
}

__device__ __forceinline__ int part_of_token(const LoadTokens& a, const int* tokens, int place) {
  const auto id_at = [&](int at) { return tokens[at] & ~LoadTokens::kMarked; };
  if (a.marks) return id_at(place) != tokens[place] ? 1 : 0;
  if (a.next) return id_at(place + 1) != tokens[place + 1] ? id_at(place + 1) : -1;
  if (!a.positions) return id_at(place);
  if (a.padding_id < 0)
    return place + static_cast<int>(a.continues ? a.field.feed->params.first_position : 0);
  if (id_at(place) == a.padding_id) return a.padding_id;
  int position = a.padding_id;
  for (int at = 0; at <= place; ++at) position += id_at(at) != a.padding_id ? 1 : 0;
  return position;
}

GPURUN_KERNEL(load_tokens, LoadTokens) {
  const Fields fields(a.field);
  for_each(a.tokens, [&](unsigned i) {
    const unsigned row = row_of_token(a.offsets, a.field.rows, i);
    const unsigned place = i - a.offsets[row];
    const unsigned slot = slot_of(i, row, place, a.shared);
    if (a.slots) a.y[i] = static_cast<int>(slot);
    if (a.slots || (row > 0 && place < a.shared)) return;
    if (a.indices) {
      a.y[slot] = static_cast<int>(i);
    } else {
      a.y[slot] = i < a.offsets[a.field.rows]
                      ? part_of_token(a, fields.of<int>(row) + 1, static_cast<int>(place))
                      : -static_cast<int>(a.next);
    }
  });
  load_targets(a.field);
}

/// Each thread counts a stretch of the keys, and then places them.
GPURUN_KERNEL(partition, Partition) {
  __shared__ unsigned counts[kThreads];
  const unsigned each = (a.count + kThreads - 1) / kThreads;
  const unsigned begin = threadIdx.x * each;
  const unsigned end = begin + each < a.count ? begin + each : a.count;
  unsigned own = 0;
  for (unsigned i = begin; i < end; ++i) own += a.keys[i] >= 0 ? 1 : 0;
  counts[threadIdx.x] = own;
  __syncthreads();
  unsigned front = 0;
  unsigned all = 0;
  for (unsigned thread = 0; thread < kThreads; ++thread) {
    front += thread < threadIdx.x ? counts[thread] : 0;
    all += counts[thread];
  }
  for (unsigned i = begin; i < end; ++i) {
    const int key = a.keys[i];
    const unsigned place = key >= 0 ? front++ : all + i - front;
    a.order[place] = static_cast<int>(i);
    a.sorted[place] = key;
  }
}

}  // namespace gpurun::kernel
