#include "trainer/model/token_counts.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "trainer/graph/compiler.h"
#include "trainer/program/tensor.h"

namespace gpurun {
namespace {

constexpr std::int64_t kPartsOfAToken = 64;
/// Tensor cores take a weight gradient's terms in eights.
constexpr std::int64_t kTokenMultiple = 8;

/// The tokens that all rows start with, short of one that predicts a token that counts.
std::int64_t find_common_start(const Records& records) {
  const auto ids_of = [&](std::int64_t row) {
    const auto* record =
        reinterpret_cast<const std::int32_t*>(&records.inputs[row * records.format.input_bytes()]);
    return std::span(record + 1, records.length(row));
  };
  std::span common = ids_of(0);
  const auto is_marked = [](std::int32_t id) { return (id & kMarked) != 0; };
  common = {common.begin(), std::ranges::find_if(common, is_marked)};
  for (std::int64_t row = 0; row < records.rows && !common.empty(); ++row) {
    const std::span ids = ids_of(row);
    const auto [end, next] = std::ranges::mismatch(common, ids);
    const bool goes_on_unmarked = next != ids.end() && !is_marked(*next);
    common = {common.begin(), goes_on_unmarked || end == common.begin() ? end : end - 1};
  }
  return std::ssize(common);
}

/// Rounds up to one of so many steps in each doubling.
std::int64_t round_to_step(std::int64_t value, std::int64_t steps) {
  const auto doubling =
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(value)));
  return round_up(value, std::max<std::int64_t>(doubling / steps, 1));
}

}  // namespace

TokenCounts::TokenCounts(const Records& records, bool of_language) {
  if (records.format.encoding != Encoding::packed) return;
  rows_by_length_.resize(records.format.values);
  for (std::int64_t row = 0; row < records.rows; ++row) {
    ++rows_by_length_.at(records.length(row));
    mean_ += static_cast<double>(records.length(row)) / static_cast<double>(records.rows);
    if (of_language) mean_counted_ += records.classes()[row] / static_cast<double>(records.rows);
  }
  if (!of_language || records.rows == 0) return;
  constexpr double kLeastShare = 0.1;
  const std::int64_t common = find_common_start(records) / kTokenMultiple * kTokenMultiple;
  if (static_cast<double>(common) >= kLeastShare * mean_) common_start_ = common;
}

std::int64_t TokenCounts::most(std::int64_t rows) const {
  std::int64_t tokens = 0;
  for (std::int64_t length = std::ssize(rows_by_length_) - 1; length > 0 && rows > 0; --length) {
    const std::int64_t taken = std::min(rows, rows_by_length_[length]);
    tokens += taken * length;
    rows -= taken;
  }
  return round_up(tokens, kTokenMultiple);
}

std::int64_t TokenCounts::usual(std::int64_t rows) const {
  return std::llround(mean_ * static_cast<double>(rows));
}

std::int64_t TokenCounts::usually_counted(std::int64_t rows) const {
  return std::llround(mean_counted_ * static_cast<double>(rows));
}

LengthClass LengthClass::of(const Records& records, std::span<const std::uint32_t> rows,
                            bool on_gpu, bool of_language) {
  if (records.format.encoding != Encoding::packed || rows.empty()) return {};
  std::int64_t tokens = 0;
  std::int64_t counted = 0;
  std::uint64_t longest = 32;
  for (const std::uint32_t row : rows) {
    tokens += records.length(row);
    if (of_language) counted += records.classes()[row];
    longest = std::max<std::uint64_t>(longest, records.length(row));
  }
  const std::int64_t mean = divide_up(tokens * kPartsOfAToken, std::ssize(rows));
  const std::int64_t steps = (on_gpu ? 2 : 8) * (rows.size() < 8 ? 1 : 4);
  return {round_to_step(mean, steps),
          on_gpu ? static_cast<std::int64_t>(std::bit_ceil(longest)) : 0,
          round_to_step(divide_up(counted, std::ssize(rows)), on_gpu ? 1 : 2)};
}

LengthClass LengthClass::with(const LengthClass& other) const {
  return {std::max(sixty_fourths, other.sixty_fourths), std::max(longest, other.longest),
          std::max(counted, other.counted)};
}

std::int64_t LengthClass::tokens(std::int64_t rows, std::int64_t most) const {
  return std::min(round_up(divide_up(sixty_fourths * rows, kPartsOfAToken), kTokenMultiple), most);
}

MicroBatch LengthClass::sized(MicroBatch part, std::int64_t most) const {
  part.tokens = tokens(part.rows, most);
  part.longest = longest;
  part.counted = round_up(counted * part.rows, kTokenMultiple);
  return part;
}

}  // namespace gpurun
