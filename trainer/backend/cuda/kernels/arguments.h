#pragma once

#include "common/core/model_enums.h"
#include "trainer/backend/arithmetic/optimizers.h"
#include "trainer/backend/cuda/kernels/reals.h"
#include "trainer/program/step_params.h"

// What the host passes to each kernel: one struct, by value, whose `kKernel` is the kernel's name.
// Pointers are device addresses, and an absent operand is null. trainer/program/operations.h says
// what the operands mean.
namespace gpurun::kernel {

/// Every kernel runs in blocks of this many threads, on a grid of any length.
constexpr unsigned kThreads = 256;

/// A kernel that is marked "vector" has a second variant, NAME_vector, whose threads load and store
/// so many neighbouring values at once. The length of its rows must be a multiple of that.
constexpr unsigned kVectorWidth = 4;

/// Sizes and indices are 32 bits wide, which divides several times faster, except those of the flat
/// buffers. A plan keeps every other tensor below 2^31 values.
using Wide = unsigned long long;

/// What the host uploads before each run. It is read from device memory, so that a recorded graph
/// sees the values of the run that replays it. The row indices follow it.
struct Feed {
  StepParams params;
  const unsigned char* inputs;
  const unsigned* targets;
};

/// As `op::Rows`.
struct Rows {
  Reals tensor;
  const unsigned* offsets;
  unsigned first, stride;
};

/// Vector, where the rows also start on a multiple.
struct CopyRows {
  static constexpr const char* kKernel = "copy_rows";
  Rows from, to;
  unsigned rows, width;
};

struct Transpose {
  static constexpr const char* kKernel = "transpose";
  Reals x;
  Reals y;
  unsigned rows, lines, columns;
};

/// Vector.
struct Activate {
  static constexpr const char* kKernel = "activate";
  Reals x;
  Reals addend;
  Reals y;
  Wide count;
  Activation activation;
};

/// Vector.
struct ActivateBackward {
  static constexpr const char* kKernel = "activate_backward";
  Reals dy;
  Reals saved;
  Reals dx;
  unsigned count;
  Activation activation;
};

/// Vector.
struct Dropout {
  static constexpr const char* kKernel = "dropout";
  const Feed* feed;
  Reals x;
  Reals y;
  const unsigned* offsets;
  unsigned rows, width, sequences, layer;
  float rate;
};

/// Vector.
struct Embed {
  static constexpr const char* kKernel = "embed";
  const int* ids;
  Reals table, y;
  unsigned tokens, size;
};

// An embedding's gradient sorts the tokens by id, and then adds up the rows of each id. A key has
// the id in its upper half, and the number of a row in its lower.

/// Each block makes and sorts the keys of `kThreads` tokens.
struct SortTokens {
  static constexpr const char* kKernel = "sort_tokens";
  const int* ids;
  Wide* keys;
  unsigned first, count;  ///< Of the tokens.
};

/// Merges each `kWays` sorted runs of `length` keys into one.
struct MergeTokens {
  static constexpr const char* kKernel = "merge_tokens";
  static constexpr unsigned kWays = 16;
  const Wide* from;
  Wide* to;
  unsigned count, length;
};

/// Adds up the `rows` [?, size] that sorted keys name, into the `table`'s row for each id. Threads
/// take `kPiece` keys each. The first id of a piece may have begun in an earlier one, so its sum is
/// carried over to another launch, unless there is nowhere to carry it. Vector.
struct SumTokens {
  static constexpr const char* kKernel = "sum_tokens";
  static constexpr unsigned kPiece = 32;
  const Wide* keys;
  Reals rows;
  float* table;
  Wide* carried_keys;   ///< [pieces]
  float* carried_rows;  ///< [pieces, size]
  unsigned count, size;
  bool accumulate;
};

struct WindowAxis {
  int input, output, size, stride, pad;
};

struct Window {
  unsigned rows, channels;
  WindowAxis height, width;
};

/// Vector.
struct Pool {
  static constexpr const char* kKernel = "pool";
  Reals x;
  Reals y;
  int* choice;
  Window window;
  bool max;
};

/// Vector.
struct PoolBackward {
  static constexpr const char* kKernel = "pool_backward";
  Reals dy;
  const int* choice;  ///< Null for an average.
  Reals dx;
  Window window;
};

/// How blocks divide [rows, columns] for sums over the rows: each takes one tile of the columns in
/// one slice of the rows.
struct ColumnSplit {
  Wide rows;
  unsigned columns, slices;
  unsigned tile;  ///< Threads side by side: a power of two, up to `kThreads`.
};

/// The two values that `SumColumns` adds up for each element of x.
enum class Terms : int {
  plain,      ///< x; nothing
  squares,    ///< x^2 if that is far from overflowing; else (x `kShrink`)^2
  by_column,  ///< x; x times the input normalised by the statistics of its column
  by_row,     ///< x; x times the input normalised by the statistics of its row
};
constexpr float kShrink = 0x1p-80F;

/// Vector.
struct SumColumns {
  static constexpr const char* kKernel = "sum_columns";
  Reals x;
  Reals input;
  const float* statistics;
  /// If present, x counts as zero where this is not positive, and is stored like that in `masked`.
  Reals relu_output;
  Reals masked;
  float* first;   ///< [slices, columns]
  float* second;  ///< Likewise; optional.
  ColumnSplit split;
  Terms terms;
  bool accumulate;
};

/// Adds up the slices of a `SumColumns`, which are its rows. Each result is optional.
struct FinishSums {
  static constexpr const char* kKernel = "finish_sums";
  const float* first_slices;
  const float* second_slices;  ///< Optional.
  float* first;                ///< [columns]; heeds `accumulate`.
  float* second;               ///< Likewise.
  double* sums;                ///< Both results, and then `cells`.
  double* squares;             ///< The one sum of `Terms::squares`; heeds `accumulate`.
  ColumnSplit split;
  unsigned cells;
  bool accumulate;
};

/// The sums of x - centre and of its square, over `count` values. With a centre near their mean
/// these hold the variance in float32, which plain sums of x and x^2 would lose.
template <typename T>
struct Centred {
  T count, centre, sum, squares;
};

/// Vector.
struct SumMoments {
  static constexpr const char* kKernel = "sum_moments";
  Reals x;
  Centred<float>* slices;  ///< [slices, columns]
  ColumnSplit split;
};

struct Statistics {
  static constexpr const char* kKernel = "batch_statistics";
  const double* sums;
  float* running_mean;
  float* running_variance;
  float* statistics;
  unsigned channels;
  double epsilon;
};

/// Adds up the slices of a `SumMoments`, which are its rows, into `sums`.
struct FinishMoments {
  static constexpr const char* kKernel = "finish_moments";
  const Centred<float>* slices;
  double* sums;
  Statistics then;  ///< Is done too, if it has a result.
  ColumnSplit split;
  unsigned cells;
};

/// Vector.
struct Normalize {
  static constexpr const char* kKernel = "normalize";
  Reals x;
  const float* statistics;
  const float* scale;
  const float* shift;
  Reals addend;
  Reals y;
  unsigned cells, channels;
  bool relu;
};

/// Vector.
struct NormalizeBackward {
  static constexpr const char* kKernel = "normalize_backward";
  Reals x;
  Reals dy;
  const float* statistics;
  const float* scale;
  const double* sums;
  Reals dx;
  unsigned cells, channels;
};

// In the kernels below, a group of `lanes` threads, a power of two, works on each row.

/// Vector.
struct LayerNorm {
  static constexpr const char* kKernel = "layer_norm";
  Reals x;
  const float* scale;
  const float* shift;
  Reals y;
  float* statistics;
  unsigned cells, channels, lanes;
  float epsilon;
  bool centered;
};

/// Gives `dx` alone. Vector.
struct LayerNormBackward {
  static constexpr const char* kKernel = "layer_norm_backward";
  Reals x;
  Reals dy;
  const float* statistics;
  const float* scale;
  Reals dx;
  unsigned cells, channels, lanes;
  bool centered;
};

/// A model's outputs, and what they are held against.
struct Outputs {
  Reals x;
  const void* targets;
  const float* class_weights;
  unsigned rows, width, lanes;
  float label_smoothing;
  LossKind kind;
};

/// Each block stores its own totals, in `block_totals` [blocks]. Vector.
struct Loss {
  static constexpr const char* kKernel = "loss";
  const Feed* feed;
  Outputs outputs;
  Reals dx;
  StepTotals* block_totals;
  bool accumulate;
};

struct Score {
  static constexpr const char* kKernel = "score";
  const Feed* feed;
  Outputs outputs;
  void* scores;
};

struct Vote {
  static constexpr const char* kKernel = "vote";
  const Feed* feed;
  StepTotals* step_totals;
};

struct ClipFactor {
  static constexpr const char* kKernel = "clip_factor";
  const double* squared_norm;
  float* factor;
  float clip_norm;
};

/// Vector.
struct Update {
  static constexpr const char* kKernel = "update";
  const Feed* feed;
  const float* gradients;
  const float* clip_factor;
  float* weights;
  float* first_moment;
  float* second_moment;
  Wide count;
  math::OptimizerConstants rule;
  OptimizerKind kind;
};

}  // namespace gpurun::kernel
