#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "common/core/records.h"

namespace gpurun {

struct MicroBatch;

/// The lengths of a split's packed rows. For other rows all its answers are 0.
class TokenCounts {
 public:
  TokenCounts() = default;
  explicit TokenCounts(const Records& records, bool of_language = false);

  /// The most that so many different rows can have together.
  [[nodiscard]] std::int64_t most(std::int64_t rows) const;
  [[nodiscard]] double mean() const { return mean_; }
  /// What they have on average.
  [[nodiscard]] std::int64_t usual(std::int64_t rows) const;
  /// Likewise, of a language model's tokens that count in the loss.
  [[nodiscard]] std::int64_t usually_counted(std::int64_t rows) const;
  /// As `LoweringOptions::shared` wants them; 0 if they are too few to be worth it.
  [[nodiscard]] std::int64_t common_start() const { return common_start_; }

 private:
  std::vector<std::int64_t> rows_by_length_;
  double mean_ = 0;
  double mean_counted_ = 0;
  std::int64_t common_start_ = 0;
};

/// A program has room for a fixed count of tokens. So that few programs serve all batches, a
/// batch's mean length is rounded up to one of some steps in each doubling.
struct LengthClass {
  std::int64_t sixty_fourths = 0;  ///< Of a token. 0 for rows that are not packed, or for none.
  /// A power of two that no row is longer than, for a GPU, whose fastest attention pads them all.
  std::int64_t longest = 0;
  /// For a language model, a like bound on the mean of the tokens that count, in whole tokens.
  std::int64_t counted = 0;

  /// A GPU has coarser steps, since each of its programs takes time to record. So do few rows,
  /// whose mean ranges widely.
  [[nodiscard]] static LengthClass of(const Records& records, std::span<const std::uint32_t> rows,
                                      bool on_gpu, bool of_language = false);
  /// The room for so many rows, which are known to have at most `most` tokens.
  [[nodiscard]] std::int64_t tokens(std::int64_t rows, std::int64_t most) const;

  /// `part` with the room for its rows. `most` is as above.
  [[nodiscard]] MicroBatch sized(MicroBatch part, std::int64_t most) const;
  /// One that has room for the rows of both.
  [[nodiscard]] LengthClass with(const LengthClass& other) const;

  auto operator<=>(const LengthClass&) const = default;
};

/// How many classes a worker keeps a program for, for each kind of micro-batch.
inline constexpr std::int64_t kMostLengthClasses = 48;

}  // namespace gpurun
