#pragma once

#include "trainer/program/cpu_method.h"
#include "trainer/program/step_params.h"

// Attention's work between its products. Scores lie key by key with the queries side by side, so a
// vector's lanes are queries, and nothing is added up across lanes.
namespace gpurun::cpu {

inline constexpr Index kScoreStride = point_stride(kQueryBlock);

/// Some queries and keys of one head, counted from the start of their row. Their scores have room
/// for whole vectors of queries and whole fours of keys, and what lies there is overwritten.
struct ScoreBlock {
  const op::Attention& attention;
  const StepParams& params;
  Index row = 0, head = 0;
  Index first_query = 0, queries = 0;
  Index first_key = 0, keys = 0;
};

/// For a block with all of its queries' keys. Turns q k into the probabilities, after dropout and
/// divided by each query's `factors`.
void softmax(const ScoreBlock& block, float* scores, float* factors, float* log_sums);

/// Turns q k into the probabilities after dropout, and the gradient by those into that by q k.
/// `deltas` are each query's dy y.
void softmax_backward(const ScoreBlock& block, const float* log_sums, const float* deltas,
                      float* scores, float* gradients);

}  // namespace gpurun::cpu
