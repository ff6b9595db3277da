#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gpurun {

/// How the values of a record are stored, and what they become in a batch.
enum class Encoding : int {
  floats,    ///< float32, used as it is.
  pixels,    ///< uint8, divided by 255.
  tokens16,  ///< uint16 ids, widened to int32.
  tokens32,  ///< int32 ids.
  /// int32: the count of the row's tokens, which is at least 1; then their ids, each perhaps with
  /// `kMarked`; then zeros. A batch holds such rows end to end, without padding between them.
  packed,
};

/// The bit of a packed token that says it is of a pair's second text; or, for a language model,
/// that its prediction counts in the loss. Such a model's row has one more token than its count
/// says, which is only predicted, and its target is the number of marked tokens.
inline constexpr std::int32_t kMarked = 1 << 30;

[[nodiscard]] constexpr std::int64_t value_bytes(Encoding encoding) {
  if (encoding == Encoding::pixels) return 1;
  return encoding == Encoding::tokens16 ? 2 : 4;
}

/// The fields that follow the first in a record of mixed inputs. Each starts at a multiple of four.
struct FurtherFields {
  /// A table's numbers and categories beside tokens or pixels, laid out as `floats` are.
  std::int64_t values = 0;
  std::int64_t slots = 0;
  std::int64_t width = 0;
  /// The bags of a table's texts: so many float32 weights, and then as many uint16 ids.
  std::int64_t terms = 0;
  std::int64_t vocabulary = 0;

  [[nodiscard]] constexpr std::int64_t bytes() const {
    return 4 * (values + slots + terms + (terms + 1) / 2);
  }
  bool operator==(const FurtherFields&) const = default;
};

/// One row of a prepared store: `values` values, then, for `floats` only, `slots` int32s; and then
/// any `further` fields.
///
/// In a batch the row is `width` numbers: the values, then zeros, with a 1 at the index that each
/// slot holds (`values <= index < width`; a slot of -1 sets nothing). That is how categories
/// become one-hot without being stored so.
struct RecordFormat {
  Encoding encoding = Encoding::floats;
  std::int64_t values = 0;
  std::int64_t slots = 0;
  std::int64_t width = 0;
  /// Four-byte target values per row: one int32 class, or a float32 per regression target.
  std::int64_t targets = 1;
  FurtherFields further;

  [[nodiscard]] constexpr RecordFormat first_field() const {
    return {encoding, values, slots, width, targets};
  }
  [[nodiscard]] constexpr std::int64_t input_bytes() const {
    const std::int64_t first = values * value_bytes(encoding) + slots * 4;
    return further.bytes() == 0 ? first : (first + 3) / 4 * 4 + further.bytes();
  }
  /// The field of a table's numbers and categories, if the record has one.
  [[nodiscard]] constexpr RecordFormat columns() const {
    if (encoding == Encoding::floats) return first_field();
    return {Encoding::floats, further.values, further.slots, further.width, targets};
  }
  /// Where that starts, in bytes.
  [[nodiscard]] constexpr std::int64_t columns_offset() const {
    return encoding == Encoding::floats ? 0 : input_bytes() - further.bytes();
  }
  [[nodiscard]] constexpr std::int64_t target_bytes() const { return targets * 4; }
  bool operator==(const RecordFormat&) const = default;
};

/// A view of the rows of one split. Both arrays are dense and start on a 64-byte boundary.
struct Records {
  RecordFormat format;
  std::int64_t rows = 0;
  std::span<const std::byte> inputs;
  std::span<const std::byte> targets;

  /// The count of a row's tokens, in `Encoding::packed`.
  [[nodiscard]] std::int64_t length(std::int64_t row) const {
    return *reinterpret_cast<const std::int32_t*>(&inputs[row * format.input_bytes()]);
  }
  /// The targets of a classification, one per row.
  [[nodiscard]] std::span<const std::int32_t> classes() const {
    return {reinterpret_cast<const std::int32_t*>(targets.data()), targets.size() / 4};
  }
  /// The targets of a regression, `format.targets` per row.
  [[nodiscard]] std::span<const float> numbers() const {
    return {reinterpret_cast<const float*>(targets.data()), targets.size() / 4};
  }
};

}  // namespace gpurun
