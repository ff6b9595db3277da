#pragma once

#include "trainer/backend/arithmetic/optimizers.h"
#include "trainer/backend/cuda/kernels/reals.h"
#include "trainer/core/choices.h"
#include "trainer/program/augmentation.h"
#include "trainer/program/controls.h"

// What the host passes to each kernel: one struct, by value, whose `kKernel` is the kernel's name.
// Pointers are device addresses, and an absent operand is null. trainer/program/operations.h says
// what the operands mean.
namespace gpurun::kernel {

/// Every kernel runs in blocks of this many threads, on a grid of any length.
constexpr unsigned kThreads = 256;

/// Sizes and indices are 32 bits wide, which divides several times faster, except those of the flat
/// buffers. A plan keeps every other tensor below 2^31 values.
using Wide = unsigned long long;

/// What the host uploads before each run. It is read from device memory, so that a recorded graph
/// sees the values of the run that replays it. The row indices follow it.
struct Feed {
  Controls controls;
  const unsigned char* inputs;
  const unsigned* targets;
};

struct LoadBatch {
  static constexpr const char* kKernel = "load_batch";
  const Feed* feed;
  Reals x;
  unsigned* targets;
  unsigned rows, values, slots, width, target_count;
  unsigned value_bytes;  ///< 1 for pixels, 2 for short tokens, 4 for what is copied as it is.
  Augmentation augmentation;
};

struct Transpose {
  static constexpr const char* kKernel = "transpose";
  Reals x;
  Reals y;
  unsigned rows, lines, columns;
};

struct Activate {
  static constexpr const char* kKernel = "activate";
  Reals x;
  Reals addend;
  Reals y;
  Wide count;
  Activation activation;
};

struct ActivateBackward {
  static constexpr const char* kKernel = "activate_backward";
  Reals dy;
  Reals saved;
  Reals dx;
  unsigned count;
  Activation activation;
};

struct Dropout {
  static constexpr const char* kKernel = "dropout";
  const Feed* feed;
  Reals x;
  Reals y;
  unsigned rows, width, layer;
  float rate;
};

struct Embed {
  static constexpr const char* kKernel = "embed";
  const int* ids;
  const float* table;
  Reals y;
  unsigned tokens, size;
};

/// Adds each slice of the tokens into its own table, of `tables` [slices, vocabulary, size].
struct EmbedBackward {
  static constexpr const char* kKernel = "embed_backward";
  const int* ids;
  Reals dy;
  float* tables;
  unsigned tokens, vocabulary, size, slices;
  unsigned owners;  ///< A power of two: the ids are dealt out to this many threads per column.
};

struct Slide {
  int input, output, size, stride, pad;
};

struct Window {
  unsigned rows, channels;
  Slide height, width;
};

struct Pool {
  static constexpr const char* kKernel = "pool";
  Reals x;
  Reals y;
  int* choice;
  Window window;
  bool max;
};

struct PoolBackward {
  static constexpr const char* kKernel = "pool_backward";
  Reals dy;
  const int* choice;  ///< Null for an average.
  Reals dx;
  Window window;
};

/// The two values that `SumColumns` adds up for each element of x.
enum class Terms : int {
  plain,         ///< x; nothing
  moments,       ///< x; x^2, in double precision
  by_column,     ///< dy; dy times x normalised by the statistics of its column
  by_row,        ///< dy; dy times x normalised by the statistics of its row
  partial_sums,  ///< The `partials` of an earlier launch, whose slices are the rows.
};

/// Sums over the rows of [rows, columns]. With one slice it stores the results; with more, each
/// slice of the rows stores into `partials` [slices, 2, columns], for a second launch.
struct SumColumns {
  static constexpr const char* kKernel = "sum_columns";
  Reals x;
  Reals dy;
  const float* statistics;
  double* partials;
  float* first;          ///< [columns], rounded; heeds `accumulate`. Each result is optional.
  float* second;         ///< Likewise.
  double* exact_first;   ///< [columns]
  double* exact_second;  ///< [columns]
  double* count;         ///< Is set to `counted`.
  Wide rows, counted;
  unsigned columns, slices;
  unsigned tile;  ///< Columns per block: a power of two, up to `kThreads`.
  Terms terms;
  bool accumulate;
};

struct Statistics {
  static constexpr const char* kKernel = "batch_statistics";
  const double* sums;
  float* running_mean;
  float* running_variance;
  float* statistics;
  unsigned channels;
};

struct Normalize {
  static constexpr const char* kKernel = "normalize";
  Reals x;
  const float* statistics;
  const float* scale;
  const float* shift;
  Reals addend;
  Reals y;
  unsigned count, channels;
  Activation activation;
};

struct NormalizeBackward {
  static constexpr const char* kKernel = "normalize_backward";
  Reals x;
  Reals dy;
  const float* statistics;
  const float* scale;
  const double* sums;
  Reals dx;
  unsigned count, channels;
};

// In the kernels below, a group of `lanes` threads, a power of two, works on each row.

struct LayerNorm {
  static constexpr const char* kKernel = "layer_norm";
  Reals x;
  const float* scale;
  const float* shift;
  Reals y;
  float* statistics;
  unsigned cells, channels, lanes;
};

/// Gives `dx` alone.
struct LayerNormBackward {
  static constexpr const char* kKernel = "layer_norm_backward";
  Reals x;
  Reals dy;
  const float* statistics;
  const float* scale;
  Reals dx;
  unsigned cells, channels, lanes;
};

/// Each block stores its own tally, in `tallies` [blocks].
struct Loss {
  static constexpr const char* kKernel = "loss";
  const Feed* feed;
  Reals x;
  const void* targets;
  const float* class_weights;
  Reals dx;
  Tally* tallies;
  unsigned rows, outputs, lanes;
  float label_smoothing;
  LossKind kind;
  bool accumulate;
};

struct Vote {
  static constexpr const char* kKernel = "vote";
  const Feed* feed;
  Tally* tally;
};

struct Update {
  static constexpr const char* kKernel = "update";
  const Feed* feed;
  const float* gradients;
  const double* squared_norm;
  float* weights;
  float* first_moment;
  float* second_moment;
  Wide count;
  math::UpdateConstants rule;
  float clip_norm;
  OptimizerKind kind;
};

}  // namespace gpurun::kernel
