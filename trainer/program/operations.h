#pragma once

#include <cstdint>
#include <variant>

#include "common/core/model_enums.h"
#include "common/core/records.h"
#include "trainer/program/augmentation.h"
#include "trainer/program/ensemble_operations.h"
#include "trainer/program/norm_constants.h"
#include "trainer/program/objective_config.h"
#include "trainer/program/tensor.h"
#include "trainer/program/window.h"

// The operations that a back end executes. Tensors are float32, row-major and channels-last unless
// a comment says otherwise. `dx` is the loss's gradient by `x`. With `accumulate`, a result is
// added to what its tensor holds. No operation is given an empty tensor, and operands never
// overlap, except that those marked "in place" may be the very same memory.
//
// On a GPU, activations and their gradients may be bfloat16. Arithmetic and sums stay float32, and
// a result is rounded as it is stored. The two factors of a matmul or convolution have one type.
// Its result has that type too, but a weight gradient is float32, and a matmul's may be. Its bias
// has the type of its result. Only float32 results accumulate.
namespace gpurun::op {

/// Expands the batch's records into `x` [rows, width] (int32 for tokens), and copies their targets
/// into `targets` [rows, format.targets], which is optional. With any `augmentation`, the records
/// are images of pixels or floats; each is changed as `augment_offset_of` says, and what it no
/// longer covers is zero. `format` is of one field, which starts at `offset` in records of
/// `record_bytes`. `scaling` comes after the augmentation.
struct LoadBatch {
  RecordFormat format;
  std::int64_t rows = 0;
  TensorId x, targets;
  Augmentation augmentation;
  std::int64_t offset = 0;
  std::int64_t record_bytes = format.input_bytes();
  ChannelScaling scaling;
};

/// y [rows + 1] (int32) = the token at which each row starts, and the end of the last. Each row has
/// `length` tokens; if that is 0, as many as the packed field at `offset` of its record says.
struct Offsets {
  std::int64_t rows = 0, length = 0;
  std::int64_t offset = 0, record_bytes = 0;
  TensorId y;
};

/// y [tokens] (int32) = one `part` of each token of the batch's packed records, end to end as
/// `offsets` say, and 0 from the last offset on. The rest is as in `LoadBatch`.
struct LoadTokens {
  enum class Part {
    id,
    mark,  ///< 1 for a token with `kMarked`, else 0.
    /// Counted from 0 in its row. With a `padding_id`, as RoBERTa counts: that id's position is
    /// itself, and the other tokens count on from it, beginning with `padding_id + 1`.
    position,
    /// The next token's id if that has `kMarked`, and else -1, as for the padding.
    next,
    index,  ///< Its own among all tokens, for the padding too.
    slot,   ///< Likewise its `slot_of`, which y has for every token, whatever is `shared`.
  };
  Part part = Part::id;
  std::int64_t padding_id = -1;
  RecordFormat format;
  std::int64_t rows = 0, tokens = 0;
  std::int64_t offset = 0;
  std::int64_t record_bytes = format.input_bytes();
  TensorId offsets, y, targets;
  bool continues = false;  ///< Positions count on from `StepParams::first_position`.
  /// All rows are longer than this, and y leaves out so many first tokens of all but the first.
  std::int64_t shared = 0;
};

/// order [count] (int32) = the indices of the `keys` (int32) that are not negative, and then of the
/// others, each rising. sorted [count] (int32) = the keys in that order.
struct Partition {
  std::int64_t count = 0;
  TensorId keys, order, sorted;
};

/// Rows within a tensor. Row r starts at value first + stride * r, or with `offsets` (int32), at
/// first + stride * offsets[r].
struct Rows {
  TensorId tensor;
  std::int64_t first = 0, stride = 0;
  TensorId offsets;
};
/// Copies `width` values of each row, and leaves the rest of `to` alone. A `from` with a stride of
/// 0 gives all rows the same. On a GPU the two may differ in type.
struct CopyRows {
  std::int64_t rows = 0, width = 0;
  Rows from, to;
};

/// Sets every byte of `y` to zero. It may start anywhere.
struct Zero {
  TensorId y;
};

/// c [m, n] = a [m, k] b [k, n] + bias [n]; then ReLU, if asked. A transposed operand is stored
/// with its axes swapped. `bias` is optional. Neither it nor `relu` goes with `accumulate`, and at
/// most one operand is transposed.
struct Matmul {
  std::int64_t m = 0, n = 0, k = 0;
  bool transpose_a = false, transpose_b = false, relu = false, accumulate = false;
  bool may_round = false;  ///< The CPU may round `a` and `b` to bfloat16, where that is faster.
  TensorId a, b, bias, c;
};

/// y [columns] = the sum of the rows of x [rows, columns].
struct ColumnSum {
  std::int64_t rows = 0, columns = 0;
  bool accumulate = false;
  TensorId x, y;
};

/// y [rows, columns, lines] from x [rows, lines, columns].
struct Transpose {
  std::int64_t rows = 0, lines = 0, columns = 0;
  TensorId x, y;
};

/// Cross-correlation with `weights` [filters, height, width, channels]; `bias` is optional. A
/// window of a single cell is never a convolution: it is a `Pool` and a `Matmul`.
struct Convolve {
  Window window;
  std::int64_t filters = 0;
  bool relu = false;
  TensorId x, weights, bias, y;
};
struct ConvolveBackward {
  Window window;
  std::int64_t filters = 0;
  TensorId dy, weights, dx;
};
struct ConvolveWeightGradient {
  Window window;
  std::int64_t filters = 0;
  bool accumulate = false;
  TensorId x, dy, dweights;
};

enum class PoolKind { max, average };

/// An average divides by the whole window. A maximum leaves the padding out, is NaN if any of its
/// cells is, and notes in the optional `choice` (int32, shaped like `y`) which tap of the window,
/// counted row by row, was the first to hold it.
struct Pool {
  PoolKind kind = PoolKind::max;
  Window window;
  TensorId x, y, choice;
};
struct PoolBackward {
  PoolKind kind = PoolKind::max;
  Window window;
  TensorId dy, choice, dx;
};

/// y = activation(x + addend); `addend` is optional. In place. With neither, it also converts to
/// and from bfloat16 on the CPU.
struct Activate {
  Activation activation = Activation::none;
  TensorId x, addend, y;
};
[[nodiscard]] constexpr bool slope_is_of_output(Activation activation) {
  return activation != Activation::gelu && activation != Activation::silu &&
         activation != Activation::gelu_tanh;
}
/// dx = dy activation'. `saved` is the activation's output if `slope_is_of_output`, and otherwise
/// its input. In place.
struct ActivateBackward {
  Activation activation = Activation::none;
  TensorId dy, saved, dx;
};

/// y = gain a b; `b` is optional. In place.
struct Multiply {
  float gain = 1;
  TensorId a, b, y;
};

/// Rotary positions, for x [tokens, heads x head_size]. Value i of a head's first half, with value
/// i of its second, is turned by the angle whose cosine and sine are values i and head_size / 2 + i
/// of the token's row of `table` (float32), which `positions` (int32) name. In place.
struct Rotate {
  std::int64_t tokens = 0, heads = 0, head_size = 0;
  bool backward = false;  ///< By the opposite angle, which gives the gradient.
  TensorId x, positions, table, y;
};

/// y = x / (1 - rate) where `dropout_keeps` says so, else 0; for x [rows, width]. Its own backward
/// pass. In place.
///
/// With `offsets` [sequences + 1], as in `Attention`, the rows are packed tokens. A token's random
/// bits then go by its sequence and its place in that, so packing changes nothing. Any bits serve
/// for the padding.
struct Dropout {
  std::int64_t rows = 0, width = 0;
  float rate = 0;
  unsigned layer = 0;
  TensorId x, y;
  std::int64_t sequences = 0;
  TensorId offsets;
};

/// y [tokens, size] = the rows of `table` [vocabulary, size] that `ids` (int32) name. On a GPU
/// the table may be bfloat16.
struct Embed {
  std::int64_t tokens = 0, vocabulary = 0, size = 0;
  TensorId ids, table, y;
};
struct EmbedBackward {
  std::int64_t tokens = 0, vocabulary = 0, size = 0;
  bool accumulate = false;
  TensorId ids, dy, dtable;
};

// Batch normalisation of x [cells, channels] comes in parts, so that the ranks can add up their
// `sums` (float64) in between.

/// sums [2 channels + 1] = the sum of x, the sum of x^2, and `cells`.
struct Moments {
  std::int64_t cells = 0, channels = 0;
  TensorId x, sums;
};
/// statistics [2 channels] = the mean and 1 / sqrt(variance + epsilon). With `sums` they are the
/// batch's, and the running ones move towards them (the variance unbiased, and left alone by a
/// single cell; nothing moves for none). Without, they are the running ones.
struct Statistics {
  std::int64_t channels = 0;
  TensorId sums, running_mean, running_variance, statistics;
  float epsilon = kNormEpsilon;
};
/// y = (x - mean) / deviation * scale + shift + addend; then ReLU, if asked. `addend` is optional.
struct Normalize {
  std::int64_t cells = 0, channels = 0;
  bool relu = false;
  TensorId x, statistics, scale, shift, addend, y;
};
/// sums [2 channels + 1] = the sum of dy, the sum of dy times the normalised x, and `cells`. The
/// first two are also `dshift` and `dscale`, which alone heed `accumulate`.
struct GradientMoments {
  std::int64_t cells = 0, channels = 0;
  bool accumulate = false;
  TensorId x, dy, statistics, sums, dscale, dshift;
};
/// In place, for `dy` and `dx`.
struct NormalizeBackward {
  std::int64_t cells = 0, channels = 0;
  TensorId x, dy, statistics, scale, sums, dx;
};

/// Normalises each cell of x [cells, channels]. statistics [cells, 2] = mean, 1 / deviation. Unless
/// it is `centered`, the mean counts as zero, which is RMS norm. `shift` is optional.
struct LayerNorm {
  std::int64_t cells = 0, channels = 0;
  TensorId x, scale, shift, y, statistics;
  float epsilon = kNormEpsilon;
  bool centered = true;
};
/// `accumulate` is for `dscale` and `dshift`.
struct LayerNormBackward {
  std::int64_t cells = 0, channels = 0;
  bool accumulate = false;
  TensorId x, dy, statistics, scale, dx, dscale, dshift;
  bool centered = true;
};

/// The columns from `first` on of a tensor [tokens, stride]. Several may lie side by side in one
/// tensor, and an operation leaves its other columns alone.
struct Columns {
  TensorId tensor;
  std::int64_t first = 0, stride = 0;
};

/// Attention within each of the sequences that are packed into `tokens` tokens.
///
/// `offsets` (int32) [rows + 1] start at 0 and never fall: row r has the tokens from offsets[r] to
/// below offsets[r + 1], at most `longest` of them. They are read at each run, and a batch of fewer
/// rows ends with empty ones. The tokens from the last offset on are padding. Their results are
/// zero, and their inputs, even NaN, change nothing. No row's values reach another row's results.
///
/// `q` has heads x head_size columns, and `k` and `v` have key_heads x head_size. Each key head
/// serves heads / key_heads neighbouring heads. A query's probabilities are the softmax of
/// `scale` q k over its row's keys; if `causal`, over those up to its own. Each is then divided by
/// 1 - dropout where `attention_bits` and `dropout_keeps` say so, and is else 0. With bfloat16, the
/// probabilities and the gradients' parts may be rounded before they are multiplied or added up.
struct Attention {
  std::int64_t tokens = 0, rows = 0, longest = 0;
  std::int64_t heads = 0, key_heads = 0, head_size = 0;
  float scale = 1;
  bool causal = false;
  float dropout = 0;
  unsigned layer = 0;  ///< As in `Dropout`, and from the same numbers.
  TensorId offsets;
  Columns q, k, v;
};
/// y [tokens, heads x head_size] = the probabilities times v. The optional statistics
/// [tokens, heads] = the logarithm of each softmax's sum.
struct Attend {
  Attention attention;
  TensorId y, statistics;
};
/// `y` and `statistics` are what `Attend` has stored, with the same `StepParams`.
struct AttendBackward {
  Attention attention;
  TensorId y, statistics, dy;
  Columns dq, dk, dv;
};

/// Causal attention for the next `tokens` tokens of one sequence, of which `cache` (float32) has
/// the `StepParams::first_position` earlier ones. It is [room, 2, key_heads x head_size], each
/// token's key and value, and these are added to it. Of `attention`, the rows, the offsets and the
/// dropout do not count. `scores` (float32) [tokens, heads, room] is scratch memory.
struct AttendCached {
  Attention attention;
  std::int64_t room = 0;
  TensorId cache, scores, y;
};

/// The loss of x [rows, outputs] times `StepParams::loss_scale`, its gradient, and a `StepTotals`
/// (which alone heeds `accumulate`). Cross entropy has int32 targets [rows], optional
/// `class_weights` [outputs], and counts a row correct if its class is the first with the highest
/// x. The others have targets shaped like x, and count nothing. Huber's threshold is 1, and
/// binary cross entropy takes x for logits.
struct Loss {
  LossKind kind = LossKind::cross_entropy;
  std::int64_t rows = 0, outputs = 0;
  float label_smoothing = 0;
  bool accumulate = false;
  TensorId x, targets, class_weights, dx, step_totals;
  /// The rows' classes start at this one of `targets`. Without smoothing and weights, a class of -1
  /// has no loss and no gradient.
  std::int64_t first_target = 0;
};
/// Notes how x [rows, outputs] did, in the rows of `scores` from `StepParams::first_position` on.
/// For cross entropy, with operands as in `Loss`, a row is a `RowScore`. For the others it is x's
/// own.
struct Score {
  LossKind kind = LossKind::cross_entropy;
  std::int64_t rows = 0, outputs = 0;
  float label_smoothing = 0;
  TensorId x, targets, class_weights, scores;
};
/// Sets the `votes` of a `StepTotals` from `StepParams::votes`.
struct Vote {
  TensorId step_totals;
};

/// Replaces `data` by its sum over the ranks. A deferred one (not of float64) may go on beside the
/// operations that follow, up to the next `AwaitReductions`. An urgent one is small, and should not
/// wait behind those. In bfloat16 it must be deferred, and each partial sum may be rounded.
struct AllReduce {
  bool deferred = false;
  TensorId data;
  bool urgent = false;
};
// These two cut `data` (float32 or bfloat16) into one equal piece for each rank, and are always
// deferred. On the CPU the pieces' length may be rounded up, so that the last ones fall short.

/// Replaces this rank's piece by its sum over the ranks, and leaves the others alone.
struct ReduceScatter {
  TensorId data;
};

/// Replaces each other rank's piece by what that rank has there.
struct AllGather {
  TensorId data;
};

struct AwaitReductions {};

/// y [1] (float64) = the sum of x^2.
struct SquaredNorm {
  TensorId x, y;
  bool accumulate = false;
};
/// One step of the optimiser. The moments are there if the rule has them. With `squared_norm`,
/// gradients count as scaled by min(1, clip_norm / (norm + 1e-6)).
struct Update {
  OptimizerConfig rule;
  float clip_norm = 0;
  TensorId gradients, squared_norm, weights, first_moment, second_moment;
};

}  // namespace gpurun::op

namespace gpurun {

using Operation = std::variant<
    op::LoadBatch, op::Offsets, op::LoadTokens, op::Partition, op::CopyRows, op::Zero, op::Matmul,
    op::ColumnSum, op::Transpose, op::Convolve, op::ConvolveBackward, op::ConvolveWeightGradient,
    op::Pool, op::PoolBackward, op::Activate, op::ActivateBackward, op::Dropout, op::Embed,
    op::EmbedBackward, op::Moments, op::Statistics, op::Normalize, op::GradientMoments,
    op::NormalizeBackward, op::LayerNorm, op::LayerNormBackward, op::Attend, op::AttendBackward,
    op::Loss, op::Score, op::Vote, op::AllReduce, op::AwaitReductions, op::SquaredNorm,
    op::Multiply, op::Rotate, op::AttendCached, op::ReduceScatter, op::AllGather, op::Update,
    op::Bins, op::BinsBackward, op::Average, op::DevianceGradient, op::UpdateAverage>;

}  // namespace gpurun
