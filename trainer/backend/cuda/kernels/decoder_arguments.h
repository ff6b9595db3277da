#pragma once

#include "trainer/backend/cuda/kernels/arguments.h"

// The kernels that only language models need.
namespace gpurun::kernel {

/// Vector.
struct Multiply {
  static constexpr const char* kKernel = "multiply_values";
  Reals a, b, y;
  unsigned count;
  float gain;
};

/// A thread turns one pair of values.
struct Rotate {
  static constexpr const char* kKernel = "rotate";
  Reals x, y;
  const unsigned* positions;
  const float* table;
  unsigned tokens, heads, half;
  float sign;
};

/// What the three kernels of `op::AttendCached` share.
struct Cache {
  const Feed* feed;
  float* entries;
  float* scores;
  unsigned tokens, room, heads, key_heads, head_size;
};

struct CacheTokens {
  static constexpr const char* kKernel = "cache_tokens";
  Cache cache;
  Rows keys, values;
};

struct ScoreCache {
  static constexpr const char* kKernel = "score_cache";
  Cache cache;
  Rows queries;
  float scale;
};

/// A thread makes one value of the result, with a softmax of its own.
struct MixCache {
  static constexpr const char* kKernel = "mix_cache";
  Cache cache;
  Reals y;
};

}  // namespace gpurun::kernel
