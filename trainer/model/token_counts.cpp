#include "trainer/model/token_counts.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "trainer/program/tensor.h"

namespace gpurun {
namespace {

constexpr std::int64_t kPartsOfAToken = 64;
/// Tensor cores take a weight gradient's terms in eights.
constexpr std::int64_t kTokenMultiple = 8;

}  // namespace

TokenCounts::TokenCounts(const Records& records) {
  if (records.format.encoding != Encoding::packed) return;
  rows_by_length_.resize(records.format.values);
  for (std::int64_t row = 0; row < records.rows; ++row) {
    ++rows_by_length_.at(records.length(row));
    mean_ += static_cast<double>(records.length(row)) / static_cast<double>(records.rows);
  }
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

LengthClass LengthClass::of(const Records& records, std::span<const std::uint32_t> rows,
                            bool on_gpu) {
  if (records.format.encoding != Encoding::packed || rows.empty()) return {};
  std::int64_t tokens = 0;
  std::uint64_t longest = 32;
  for (const std::uint32_t row : rows) {
    tokens += records.length(row);
    longest = std::max<std::uint64_t>(longest, records.length(row));
  }
  const std::int64_t mean = divide_up(tokens * kPartsOfAToken, std::ssize(rows));
  const auto doubling = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(mean)));
  const std::int64_t steps = (on_gpu ? 2 : 8) * (rows.size() < 8 ? 1 : 4);
  return {round_up(mean, doubling / steps),
          on_gpu ? static_cast<std::int64_t>(std::bit_ceil(longest)) : 0};
}

LengthClass LengthClass::with(const LengthClass& other) const {
  return {std::max(sixty_fourths, other.sixty_fourths), std::max(longest, other.longest)};
}

std::int64_t LengthClass::tokens(std::int64_t rows, std::int64_t most) const {
  return std::min(round_up(divide_up(sixty_fourths * rows, kPartsOfAToken), kTokenMultiple), most);
}

}  // namespace gpurun
