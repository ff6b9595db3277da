#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/core/records.h"
#include "trainer/data/encoders/preprocessing.h"

namespace gpurun {

/// A copy of rows from all over a split, in their order: all of a small one, and always the same.
class RowSample {
 public:
  /// `records` lie in a mapped file.
  /// It takes about `bytes`, but at least a few hundred rows unless they are huge.
  RowSample(const Records& records, std::int64_t bytes);

  [[nodiscard]] std::size_t size() const { return targets_.size() / format_.target_bytes(); }
  [[nodiscard]] const RecordFormat& format() const { return format_; }

  [[nodiscard]] std::span<const std::byte> input(std::size_t i) const {
    return std::span(inputs_).subspan(i * format_.input_bytes(), format_.input_bytes());
  }
  /// The input as an array of one of the types that its format names.
  template <typename Value>
  [[nodiscard]] std::span<const Value> values(std::size_t i) const {
    const std::span<const std::byte> bytes = input(i);
    return {reinterpret_cast<const Value*>(bytes.data()), bytes.size() / sizeof(Value)};
  }
  [[nodiscard]] std::int32_t class_of(std::size_t i) const {
    return Records{.targets = targets_}.classes()[i];
  }
  [[nodiscard]] float target(std::size_t i, std::int64_t output) const {
    return Records{.targets = targets_}.numbers()[i * format_.targets + output];
  }

 private:
  RecordFormat format_;
  std::vector<std::byte> inputs_;
  std::vector<std::byte> targets_;
};

/// One place in the stored rows, and what it was in the user's data.
struct StoredColumn {
  enum class Kind {
    number,    ///< Holds an array's value as it is.
    scaled,    ///< Made from a column or a channel, within bounds that no value can break.
    category,  ///< Holds a slot.
    target,    ///< Holds (value - mean) / scale, among a regression's targets.
  };
  Kind kind = Kind::number;
  std::string name;           ///< The table's column; empty for an array.
  std::int64_t position = 0;  ///< Among the record's four-byte values.
  std::int64_t stride = 0;    ///< If not 0, it recurs in a row, as a channel does.
  double mean = 0;
  double scale = 1;

  /// "the column 'age'", "input 3"
  [[nodiscard]] std::string label() const;
  /// The roundest value of the user's that is stored as `stored`.
  [[nodiscard]] double original(float stored) const;
  [[nodiscard]] bool stores(double value, float stored) const;

  /// Calls `visit` with each of its numbers in row `i`.
  template <typename Visit>
  void for_each(const RowSample& sample, std::size_t i, Visit visit) const {
    if (kind == Kind::target) return visit(sample.target(i, position));
    const std::span<const float> values = sample.values<float>(i);
    if (stride == 0) return visit(values[position]);
    for (std::size_t at = position; at < values.size(); at += stride) visit(values[at]);
  }
};

/// What every check looks at.
struct CheckInput {
  const Dataset& dataset;
  const Preprocessing& preprocessing;
  RowSample train;
  std::vector<StoredColumn> columns;
};

/// A split that is scored.
struct ScoredSplit {
  const char* name;
  const Records* records;
};

/// Those that have rows.
[[nodiscard]] std::vector<ScoredSplit> scored_splits(const Dataset& dataset);

/// One class or value only, classes that are never trained, and strong imbalance.
void check_targets(const CheckInput& input, std::vector<Notice>& warnings);
/// A column from which alone the target follows.
void check_leaks(const CheckInput& input, std::vector<Notice>& warnings);
/// A value among an array's unscaled inputs that recurs like a code for missing.
void check_codes(const CheckInput& input, std::vector<Notice>& warnings);
/// A scored value far beyond all training values.
void check_wild_values(const CheckInput& input, std::vector<Notice>& warnings);
/// Texts that are nearly all padding, or mostly unknown tokens.
void check_tokens(const CheckInput& input, std::vector<Notice>& warnings);
/// Inputs that are all alike, and scored rows that repeat the training rows.
void check_repeats(const CheckInput& input, std::vector<Notice>& warnings);

}  // namespace gpurun
