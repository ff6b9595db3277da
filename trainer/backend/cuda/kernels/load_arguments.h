#pragma once

#include "trainer/backend/cuda/kernels/arguments.h"
#include "trainer/program/augmentation.h"

namespace gpurun::kernel {

/// One field of the batch's records, and where their targets go, if anywhere.
struct Field {
  const Feed* feed;
  unsigned* targets;
  unsigned rows, offset, record_bytes, target_count;
};

struct LoadBatch {
  static constexpr const char* kKernel = "load_batch";
  Field field;
  Reals x;
  unsigned values, slots, width;
  unsigned value_bytes;  ///< 1 for pixels, 2 for short tokens, 4 for what is copied as it is.
  Augmentation augmentation;
};

/// For images that are cropped or scaled, whose registers the other loads should not pay for.
struct LoadImages {
  static constexpr const char* kKernel = "load_images";
  LoadBatch load;
  ChannelScaling scaling;
};

/// It takes one block.
struct Offsets {
  static constexpr const char* kKernel = "token_offsets";
  Field field;
  unsigned* y;
  unsigned length;
};

struct LoadTokens {
  static constexpr const char* kKernel = "load_tokens";
  static constexpr int kMarked = 1 << 30;
  Field field;
  const unsigned* offsets;
  int* y;
  unsigned tokens;
  int padding_id;
  unsigned shared;
  bool marks, positions, next, indices, slots;  ///< With none, the ids.
  bool continues;
};

/// One block.
struct Partition {
  static constexpr const char* kKernel = "partition";
  const int* keys;
  int* order;
  int* sorted;
  unsigned count;
};

}  // namespace gpurun::kernel
