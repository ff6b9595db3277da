#pragma once

#include "trainer/backend/arithmetic/elementary.h"
#include "trainer/backend/cuda/kernels/decoder_arguments.h"
#include "trainer/backend/cuda/kernels/packs.cuh"
#include "trainer/backend/cuda/kernels/threads.cuh"

namespace gpurun::kernel {

GPURUN_VECTOR_KERNEL(multiply_values, Multiply) {
  for_each(a.count / Width, [&](unsigned i) {
    Pack<Width> y = load<Width>(a.a, i);
    if (a.b) y = y * load<Width>(a.b, i);
    store(a.y, i, y * filled<Width>(a.gain));
  });
}

GPURUN_KERNEL(rotate, Rotate) {
  for_each(a.tokens * a.heads * a.half, [&](unsigned i) {
    const unsigned head = i / a.half;
    const unsigned at = i + head * a.half;
    const float* turn = a.table + Wide{a.positions[head / a.heads]} * 2 * a.half + i % a.half;
    const float cosine = turn[0];
    const float sine = a.sign * turn[a.half];
    const float first = a.x[at];
    const float second = a.x[at + a.half];
    a.y.store(at, first * cosine - second * sine);
    a.y.store(at + a.half, second * cosine + first * sine);
  });
}

GPURUN_KERNEL(cache_tokens, CacheTokens) {
  const Cache& c = a.cache;
  const unsigned width = c.key_heads * c.head_size;
  for_each(c.tokens * width, [&](unsigned i) {
    const unsigned token = i / width;
    const unsigned column = i % width;
    float* entry = c.entries + Wide{c.feed->params.first_position + token} * 2 * width + column;
    entry[0] = a.keys.tensor[a.keys.first + token * a.keys.stride + column];
    entry[width] = a.values.tensor[a.values.first + token * a.values.stride + column];
  });
}

/// The first key of the head that serves query head `head`.
__device__ __forceinline__ const float* keys_for(const Cache& c, unsigned head) {
  return c.entries + head / (c.heads / c.key_heads) * c.head_size;
}

GPURUN_KERNEL(score_cache, ScoreCache) {
  const Cache& c = a.cache;
  const unsigned keys = c.feed->params.first_position + c.tokens;
  for_each(c.tokens * c.heads * keys, [&](unsigned i) {
    const unsigned query = i / keys;
    const unsigned head = query % c.heads;
    const unsigned start =
        a.queries.first + query / c.heads * a.queries.stride + head * c.head_size;
    const float* key = keys_for(c, head) + Wide{i % keys} * 2 * c.key_heads * c.head_size;
    float sum = 0;
    for (unsigned k = 0; k < c.head_size; ++k) sum += a.queries.tensor[start + k] * key[k];
    c.scores[query * c.room + i % keys] = sum * a.scale;
  });
}

GPURUN_KERNEL(mix_cache, MixCache) {
  const Cache& c = a.cache;
  const unsigned width = c.key_heads * c.head_size;
  for_each(c.tokens * c.heads * c.head_size, [&](unsigned i) {
    const unsigned query = i / c.head_size;
    const unsigned keys = c.feed->params.first_position + query / c.heads + 1;
    const float* scores = c.scores + query * c.room;
    const float* values = keys_for(c, query % c.heads) + width + i % c.head_size;
    float peak = scores[0];
    for (unsigned key = 1; key < keys; ++key) peak = scores[key] > peak ? scores[key] : peak;
    float total = 0;
    float sum = 0;
    for (unsigned key = 0; key < keys; ++key) {
      const float weight = math::exp(scores[key] - peak);
      total += weight;
      sum += weight * values[Wide{key} * 2 * width];
    }
    a.y.store(i, sum / total);
  });
}

}  // namespace gpurun::kernel
