#pragma once

#include "trainer/backend/cuda/kernels/arguments.h"

namespace gpurun::kernel {

/// A block's result is so many tokens by so many columns of one head.
constexpr unsigned kAttentionTile = 64;

/// As `op::Columns`.
struct Columns {
  Reals tensor;
  unsigned first, stride;
};

struct Attention {
  /// The rows' tiles and then the padding's are numbered with gaps, so that a block can find its
  /// own in the offsets. This is the number of the first tile of a row.
  GPURUN_HOST_DEVICE static unsigned first_tile(unsigned row, unsigned offset) {
    return offset / kAttentionTile + row;
  }
  [[nodiscard]] GPURUN_HOST_DEVICE unsigned tiles() const { return first_tile(rows + 1, tokens); }
  [[nodiscard]] GPURUN_HOST_DEVICE unsigned tiles_in_a_head() const {
    return (head_size + kAttentionTile - 1) / kAttentionTile;
  }

  const Feed* feed;
  const unsigned* offsets;
  unsigned tokens, rows, heads, head_size, layer;
  float scale, dropout;
  bool causal;
};

/// It takes a block for each tile of each head.
struct Attend {
  static constexpr const char* kKernel = "attend";
  Attention attention;
  Columns q, k, v, y;
  float* statistics;
  unsigned group;  ///< The heads that share a key head.
};

/// deltas [queries] = dy y, for both [queries, head_size]. `lanes` threads work on each.
struct AttentionDeltas {
  static constexpr const char* kKernel = "attention_deltas";
  Reals y;
  Reals dy;
  float* deltas;
  unsigned queries, head_size, lanes;
};

/// One of the three gradients, which differ only in their operands. A block owns a tile of the
/// result's tokens, which are queries or keys, and goes through the others:
///
/// | result | own, other | own_slope, other_slope | summed |
/// | dq     | q, k       | dy, v                  | k      |
/// | dk     | k, q       | v, dy                  | q      |
/// | dv     | k, q       | none                   | dy     |
struct AttendBackward {
  static constexpr const char* kKernel = "attend_backward";
  Attention attention;
  Columns own, other, own_slope, other_slope, summed, result;
  const float* statistics;
  const float* deltas;
  unsigned group;
  bool owns_queries;
};

/// The lengths that cuDNN is told. It does not take empty rows, so they count one token of zeros;
/// and so do all without `offsets`.
struct RowLengths {
  static constexpr const char* kKernel = "row_lengths";
  const unsigned* offsets;
  unsigned* lengths;
  unsigned rows;
};

/// Copies packed rows to `padded` [rows, heads, length, padded_size], or from there. The target's
/// padding becomes zero; among packed rows, that is up to `tokens`. Vector.
struct PadRows {
  static constexpr const char* kKernel = "pad_rows";
  const unsigned* offsets;
  Columns packed;
  Reals padded;
  unsigned tokens, rows, heads, size, length, padded_size;
  bool back;
};

/// The `scores` [rows, heads, length, length] of a block of padded rows, before they are scaled.
/// `weights` gets their probabilities after dropout, and zeros in the padding.
struct PaddedScores {
  Attention attention;
  const float* scores;
  Reals weights;
  unsigned first_row, rows, length;  ///< The length is a multiple of four.
};

/// `lanes` threads work on each query. `statistics` is packed, and optional.
struct WeighScores {
  static constexpr const char* kKernel = "weigh_scores";
  PaddedScores block;
  float* statistics;
  unsigned lanes;
};

/// Also gives the `gradients` by the scores, from the `slopes` by the weights. `statistics` and
/// `deltas` are packed.
struct WeighScoresBackward {
  static constexpr const char* kKernel = "weigh_scores_backward";
  PaddedScores block;
  const float* statistics;
  const float* deltas;
  const float* slopes;
  Reals gradients;
};

}  // namespace gpurun::kernel
